"""The models in service: keep them in step with the disk, and find the one that a request names."""

import asyncio
import logging
from collections.abc import Iterator
from typing import NamedTuple

from demur.bundle.layout import POLICY
from demur.engine.devices import usable_cores
from demur.errors import (
    BundleError,
    InputError,
    PolicyError,
    UnknownModelError,
    show,
    suggest,
)
from demur.monitoring.feedback import Scorecard, read_feedback_totals
from demur.monitoring.instruments import Sample, gauge
from demur.monitoring.metrics import Metrics
from demur.predictor import Predictor
from demur.runtime.deployment import Deployment, plan
from demur.runtime.rules import read_policy
from demur.runtime.served_model import ServedModel
from demur.runtime.shelf import Entry, Shelf, Stamp, scan, stamp
from demur.schema.policy_file import PolicyFile
from demur.schema.responses import Refusal
from demur.schema.settings import Settings

logger = logging.getLogger(__name__)


class _Disk(NamedTuple):
    entries: dict[str, list[Entry]]
    unreadable: dict[str, str]
    policy: Stamp


class Registry:
    def __init__(self, settings: Settings, metrics: Metrics, only: str | None = None) -> None:
        """With `only`, load just the model of that name."""
        self._only, self._policy = only, PolicyFile()
        self.models: dict[str, Deployment] = {}
        self.refused: list[Refusal] = []
        self.policy_error: str | None = None
        self._scorecards: dict[tuple[str, str], Scorecard] = {}
        self._settings, self._metrics = settings, metrics
        self.policy_path = settings.policy or settings.models / POLICY
        self._shelf = Shelf(self._load)
        self._seen = disk = self._look()
        self._applied: _Disk | None = disk
        # A worker that replaces another starts from the policy that the rest are following.
        if agreed := metrics.tallies.read_note(POLICY):
            self._policy = PolicyFile.model_validate_json(agreed)
            self._apply(disk)
        else:
            self._policy = self._read_policy(disk)
            self._commit(disk, *self._plan(disk, self._policy, strict=False))
        if not self.models:
            if self._shelf.device_error:
                raise self._shelf.device_error
            causes = "".join(f" {refusal['reason']}" for refusal in self.refused)
            raise BundleError(
                f"There is no model to serve in {settings.models}.{causes} Train one with "
                "`demur train`, or pass --models the folder that holds NAME/VERSION/manifest.json."
            )

    def find(self, name: str | None, version: str | int | None = None) -> ServedModel:
        models = self.models
        if name is None:
            if len(models) > 1:
                message = f'Several models are loaded. Set "model" to one of {show(list(models))}.'
                raise InputError(message, ("model",))
            name = next(iter(models))
        if deployment := models.get(name):
            if version is None:
                return deployment.in_service
            if str(version) in deployment.loaded:
                return deployment.loaded[str(version)][0]
        for refusal in self.refused:
            if refusal["name"] == name and (version is None or refusal["version"] == str(version)):
                message = f"Version {refusal['version']} of {name} was refused: {refusal['reason']}"
                raise UnknownModelError(message, ("model",))
        if not deployment:
            message = f"There is no model {show(name)}. {suggest(name, models)}"
            raise UnknownModelError(message, ("model",))
        choices = " or ".join(deployment.loaded)
        message = f"Version {show(version)} of {name} is not loaded. Ask for {choices}."
        raise UnknownModelError(message, ("version",))

    def scorecard(self, name: str, version: str | int) -> Scorecard:
        """Labels come late, so this is for any version that has been on disk, loaded or not."""
        if (name, str(version)) not in self._scorecards:
            self.find(name)
            raise UnknownModelError(f"{name} has no version {show(version)}.", ("version",))
        return self._scorecards[name, str(version)]

    def flush(self) -> None:
        for deployment in self.models.values():
            for model, _ in deployment.loaded.values():
                model.metrics.flush()

    def samples(self) -> Iterator[tuple[str, Sample]]:
        yield gauge("demur_refused_bundles", {}, len(self.refused))
        yield gauge("demur_policy_refused", {}, bool(self.policy_error))
        for deployment in self.models.values():
            for model, _ in deployment.loaded.values():
                yield from model.samples(in_service=model is deployment.in_service)
        totals = read_feedback_totals(self._metrics.tallies)
        for (name, version), scorecard in self._scorecards.items():
            is_loaded = name in self.models and version in self.models[name].loaded
            if is_loaded or scorecard.key in totals:
                yield from scorecard.samples(totals)

    async def watch(self) -> None:
        """Refresh for ever, on a thread, so that loading a model holds up no request."""
        last_failure = ""
        while self._settings.reload_seconds:
            await asyncio.sleep(self._settings.reload_seconds)
            try:
                await asyncio.to_thread(self.refresh)
                last_failure = ""
            except Exception as error:
                if last_failure != (last_failure := repr(error)):
                    self._metrics.reload_failures.add()
                    logger.error("Cannot reload, so nothing changes: %s", error)

    def refresh(self) -> None:
        """Apply what is on disk, once it has stopped changing."""
        previous, self._seen = self._seen, (disk := self._look())
        if disk == previous and (self._shelf.retry_transient_failures() or disk != self._applied):
            self._apply(disk)
        self._metrics.tallies.remove_unused_scopes()

    def _apply(self, disk: _Disk) -> None:
        is_final = True
        try:
            policy = self._read_policy(disk)
            planned = self._plan(disk, policy, strict=policy != self._policy)
            if policy != self._policy:
                logger.info("Applied the policy in %s", self.policy_path)
            self._policy, self.policy_error = policy, None
        except PolicyError as error:
            if self.policy_error != str(error):
                self._metrics.reload_failures.add()
                logger.error("Refused the policy, and kept the last one: %s", error)
            self.policy_error = str(error)
            # An I/O error may pass with no change on disk, so the next refresh reads it again.
            is_final = not (disk.policy and isinstance(error.__cause__, OSError))
            planned = self._plan(disk, self._policy, strict=False)
        self._commit(disk, *planned)
        self._applied = disk if is_final else None

    def _look(self) -> _Disk:
        return _Disk(*scan(self._settings.models), stamp(self.policy_path))

    def _read_policy(self, disk: _Disk) -> PolicyFile:
        policy = read_policy(self.policy_path) if disk.policy or self._settings.policy else None
        if policy is None:
            if self._policy != PolicyFile():
                raise PolicyError(
                    f"{self.policy_path} is {'empty' if disk.policy else 'gone'}. To clear the "
                    "policy, write a file that holds only a comment, such as `# no policy`."
                )
            return self._policy
        known = [*disk.entries, *disk.unreadable, *self.models]
        for name in policy.models.keys() - set(known):
            raise PolicyError(
                f"{self.policy_path} names no model {show(name)}. {suggest(name, known)}"
            )
        return policy

    def _plan(
        self, disk: _Disk, policy: PolicyFile, *, strict: bool
    ) -> tuple[dict[str, Deployment], list[Refusal]]:
        entries = {name: e for name, e in disk.entries.items() if self._only in (None, name)}
        models, refused = plan(self.models, entries, policy, self._shelf, strict=strict)
        unread = [Refusal(name=n, version="", reason=why) for n, why in disk.unreadable.items()]
        return models, unread + refused

    def _commit(self, disk: _Disk, models: dict[str, Deployment], refused: list[Refusal]) -> None:
        for refusal in refused:
            if refusal not in self.refused:
                self._metrics.reload_failures.add()
                logger.error("Refused %(name)s version %(version)s: %(reason)s", refusal)
        for name, deployment in models.items():
            old = self.models.get(name)
            for model, rules in deployment.loaded.values():
                model.rules = rules
            if not old or old.in_service is not deployment.in_service:
                logger.info("Version %s of %s is in service", deployment.in_service.version, name)
            for version in deployment.held.keys() - (old.held if old else ()):
                logger.warning(
                    "%s: %s It answers only by explicit version until %s has "
                    "`follow = %d` under [models.%s].",
                    *(name, deployment.held[version], self.policy_path, version, name),
                )
        loaded = {
            model for deployment in models.values() for model, _ in deployment.loaded.values()
        }
        self.models, self.refused = models, refused
        if models:
            with (tallies := self._metrics.tallies).lock():
                tallies.write_note(POLICY, self._policy.model_dump_json(exclude_unset=True))
        self._shelf.keep_only(
            {entry for entries in disk.entries.values() for entry in entries},
            loaded,
        )
        self._scorecards = self._scorecards | {
            (s.name, s.version): s for s in self._shelf.scorecards()
        }

    def _load(self, entry: Entry) -> ServedModel:
        settings = self._settings
        cores = max(1, usable_cores() // settings.workers)
        predictor = Predictor(
            entry.path, device=settings.device, cores=cores, cuda_graphs=settings.cuda_graphs
        )
        cause = predictor.session.fallback_cause
        note = f" (no CUDA: {cause})" if cause else ""
        logger.info(
            "Loaded %s version %d on %s%s", entry.name, entry.version, predictor.device, note
        )
        if failure := predictor.session.capture_failure:
            logger.warning("%s runs without CUDA graphs, which is slower: %s", entry.name, failure)
        if predictor.manifest.training.plain:
            logger.warning("%s is a --plain model, whose gate lets garbage through", entry.name)
        return ServedModel(
            entry.name, str(entry.version), predictor, self._metrics.tallies, settings, cores
        )
