"""Counts that add up over worker processes, and outlive a worker that is killed.

Each process writes arrays of its own, so counting takes no lock. With several workers those are
files in memory, which a scrape reads and sums.
"""

import hashlib
import mmap
import multiprocessing
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

import numpy as np

from demur.arrays import Floats

_LEASE = "lease"


def shared_folder() -> Path:
    """Name a folder for one supervisor and its workers, which alone know their `authkey`."""
    family = hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:32]
    # A container with a read-only root still has /dev/shm.
    memory = Path("/dev/shm")
    return (memory if memory.is_dir() else Path(tempfile.gettempdir())) / f"demur-{family}"


class Tallies:
    """In this process alone or, with `directory`, shared through files there.

    A process holds a lease on the directory for as long as it holds this object.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self._own: dict[str, Floats] = {}
        self._notes: dict[str, str] = {}
        self._scopes: WeakValueDictionary[str, Tallies] = WeakValueDictionary()
        self.directory = directory
        if self.directory:
            self.directory.mkdir(mode=0o700, exist_ok=True)
            lease = _lock_file(self.directory / _LEASE, "LOCK_SH")
            self._release_lease = weakref.finalize(self, lease.close)

    def open_scope(self, key: str) -> Tallies:
        """Return the tallies of one model version, which last while any worker holds them."""
        with self.lock():
            if (scope := self._scopes.get(key)) is None:
                scope = self._scopes[key] = Tallies(
                    self.directory / key if self.directory else None
                )
            return scope

    def remove_unused_scopes(self) -> None:
        if self.directory:
            with self.lock():
                for lease_path in self.directory.glob(f"*/{_LEASE}"):
                    _remove_if_unused(lease_path.parent)

    def close(self) -> None:
        """The last process to call this removes the directory."""
        if self.directory:
            self._release_lease()
            _remove_if_unused(self.directory)

    def own(self, key: str, size: int) -> Floats:
        """Return this process's array for `key`, which is the same one each time."""
        if key not in self._own:
            self._own[key] = self._mapped(key, size) if self.directory else np.zeros(size)
        return self._own[key]

    def common(self, key: str, size: int) -> Floats:
        """Return the one array for `key` that all workers write, while they hold `lock`."""
        if not self.directory:
            return self.own(key, size)
        with (self.directory / key).open("ab") as file:
            file.truncate(8 * size)
        return _map_file(self.directory / key)

    @contextmanager
    def lock(self) -> Iterator[None]:
        with _lock_file(self.directory / "lock", "LOCK_EX") if self.directory else nullcontext():
            yield

    def write_note(self, key: str, note: str) -> None:
        """Store text for all workers, including those that start later. Hold `lock`."""
        if self.directory:
            # A worker that is killed while it writes must not leave half a note.
            (staging := self.directory / f".{key}").write_text(note, "utf-8")
            staging.replace(self.directory / key)
        else:
            self._notes[key] = note

    def read_note(self, key: str) -> str | None:
        if self.directory and (self.directory / key).exists():
            return (self.directory / key).read_text("utf-8")
        return self._notes.get(key)

    def total(self, key: str, *, living_only: bool = False) -> Floats:
        if not self.directory:
            return self._own[key].copy()
        paths = [
            path
            for path in (self.directory / key).glob("[0-9]*")
            if not living_only or _is_alive(int(path.name.partition("-")[0]))
        ]
        return sum(map(np.fromfile, paths), np.zeros_like(self._own[key]))

    def _mapped(self, key: str, size: int) -> Floats:
        assert self.directory
        (self.directory / key).mkdir(exist_ok=True)
        name = f"{os.getpid()}-{uuid.uuid4().hex}"
        hidden = self.directory / key / f".{name}"
        np.zeros(size).tofile(hidden)
        return _map_file(hidden.rename(hidden.with_name(name)))


def _map_file(path: Path) -> Floats:
    with path.open("r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, trackfd=False))


def _lock_file(path: Path, *flag_names: str) -> BinaryIO:
    """Return the open file. Unlike a semaphore, its lock is released if its holder is killed."""
    import fcntl  # Windows lacks it, and has no workers.

    with ExitStack() as stack:
        file = stack.enter_context(path.open("ab"))
        fcntl.flock(file, sum(getattr(fcntl, name) for name in flag_names))
        stack.pop_all()
    return file


def _remove_if_unused(directory: Path) -> None:
    with (
        suppress(BlockingIOError, FileNotFoundError),
        _lock_file(directory / _LEASE, "LOCK_EX", "LOCK_NB"),
    ):
        shutil.rmtree(directory, ignore_errors=True)


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True
