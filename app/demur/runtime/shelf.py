"""The bundles on disk: notice what changed, and open each at most once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from demur.bundle.layout import GRAPH, MANIFEST, NAME_PATTERN, TOKENIZER, versions
from demur.bundle.reader import read_manifest
from demur.bundle.succession import Interface
from demur.errors import BundleError, DeviceError, escape_surrogates, report_as_bundle_error
from demur.monitoring.feedback import Scorecard
from demur.runtime.served_model import ServedModel

type Stamp = tuple[int, ...]

_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.5, 60
_TRANSIENT_ERRORS = (MemoryError, OSError)


@dataclass(frozen=True)
class Entry:
    """One version's folder, as its files now are."""

    name: str
    version: int
    path: Path
    stamps: tuple[Stamp, ...]


def stamp(path: Path) -> Stamp:
    """Return what changes when a file is written, replaced or made readable; () if it is absent."""
    try:
        status = path.stat(follow_symlinks=path.exists())
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def scan(folder: Path) -> tuple[dict[str, list[Entry]], dict[str, str]]:
    """Return each model's versions, newest first, and why some folders could not be listed."""
    try:
        if any((path / MANIFEST).exists() for path in versions(folder)):
            # Not resolve(): a symbolic link gives the model its name, and may be pointed elsewhere.
            model_folders = [folder.resolve() if folder.name == ".." else folder.absolute()]
        else:
            model_folders = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    except OSError as error:
        raise BundleError(
            f"Cannot read the models folder {folder}: {error.strerror}. "
            "Train a model with `demur train`, or pass --models."
        ) from None
    entries, unreadable = {}, {}
    for model in model_folders:
        name = escape_surrogates(model.name)
        try:
            found = [
                Entry(
                    name,
                    int(path.name),
                    path,
                    tuple(stamp(path / file) for file in (MANIFEST, GRAPH, TOKENIZER)),
                )
                for path in versions(model)
            ]
        except OSError as error:
            if NAME_PATTERN.fullmatch(name):  # A volume's lost+found is no model.
                unreadable[name] = f"Cannot read {model}: {error.strerror}."
            continue
        if found:
            entries[name] = found
        elif stamp(model / MANIFEST):
            unreadable[name] = f"Move its files into a version's folder: {folder / name / '1'}."
    return entries, unreadable


class _Retry(NamedTuple):
    delay: float
    due_time: float


class Shelf:
    """Remembers what each entry turned out to be. `failures` says why some could not be opened.

    A failure of the device, of memory or of I/O may pass, so it is retried with backoff.
    """

    def __init__(self, load: Callable[[Entry], ServedModel]) -> None:
        self._load = load
        self._descriptions: dict[Entry, tuple[Interface, Scorecard]] = {}
        self._models: dict[Entry, ServedModel] = {}
        self.failures: dict[Entry, str] = {}
        self.device_error: DeviceError | None = None
        self._retries: dict[Entry, _Retry] = {}

    def interface(self, entry: Entry) -> Interface | None:
        """Its manifest's word, even if its graph cannot be loaded."""
        found = self._opened(entry, self._descriptions, _described)
        return found[0] if found else None

    def get_bundle_key(self, entry: Entry) -> str | None:
        return self._descriptions[entry][1].key if entry in self._descriptions else None

    def scorecards(self) -> list[Scorecard]:
        return [scorecard for _, scorecard in self._descriptions.values()]

    def model(self, entry: Entry) -> ServedModel | None:
        return self._opened(entry, self._models, self._load_model)

    def keep_only(self, entries: set[Entry], models: set[ServedModel]) -> None:
        self._descriptions = {e: found for e, found in self._descriptions.items() if e in entries}
        self.failures = {e: cause for e, cause in self.failures.items() if e in entries}
        self._models = {e: model for e, model in self._models.items() if model in models}
        known = self.failures.keys() | self._models.keys()
        self._retries = {e: retry for e, retry in self._retries.items() if e in known}

    def retry_transient_failures(self) -> bool:
        """Retry those that are due. Return whether the deployments need planning again."""
        has_changed = False
        for entry in [e for e, retry in self._retries.items() if retry.due_time <= monotonic()]:
            self._retries[entry] = self._retries[entry]._replace(due_time=math.inf)
            if self.failures.pop(entry, None):
                has_changed = True
            elif entry in self._models:
                # It fell back to the CPU, and serves there until a load gets the GPU.
                try:
                    with report_as_bundle_error(entry.path):
                        if (model := self._load_model(entry)).predictor.device != "cpu":
                            self._models[entry], has_changed = model, True
                except BundleError:
                    self._schedule_retry(entry)
        return has_changed

    def _load_model(self, entry: Entry) -> ServedModel:
        if (model := self._load(entry)).predictor.session.is_fallback_transient:
            self._schedule_retry(entry)
        return model

    def _opened[Opened](
        self, entry: Entry, known: dict[Entry, Opened], open_: Callable[[Entry], Opened]
    ) -> Opened | None:
        if entry not in known and entry not in self.failures:
            try:
                with report_as_bundle_error(entry.path):
                    known[entry] = open_(entry)
            except (BundleError, DeviceError) as error:
                self.failures[entry] = escape_surrogates(str(error))
                if isinstance(error, DeviceError):
                    self.device_error = DeviceError(str(error))
                if isinstance(error, DeviceError) or isinstance(error.__cause__, _TRANSIENT_ERRORS):
                    self._schedule_retry(entry)
        return known.get(entry)

    def _schedule_retry(self, entry: Entry) -> None:
        last = self._retries.get(entry)
        delay = min(2 * last.delay, _MAX_RETRY_SECONDS) if last else _FIRST_RETRY_SECONDS
        self._retries[entry] = _Retry(delay, monotonic() + delay)


def _described(entry: Entry) -> tuple[Interface, Scorecard]:
    if not NAME_PATTERN.fullmatch(entry.name):
        raise BundleError(f"Rename {entry.path.parent} to match {NAME_PATTERN.pattern}.")
    manifest = read_manifest(entry.path)
    return Interface.of(manifest), Scorecard.of(entry.name, str(entry.version), manifest)
