"""Run one `demur` command, and measure it."""

import re
import resource
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter, sleep

from tests.processes import DEMUR

MEMORY_CAP = 4 * 2**30


def timed_command(*arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak gigabytes."""
    started, command = perf_counter(), [DEMUR, *map(str, arguments)]
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=log, stderr=log) as run:
            resource.prlimit(run.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
            # ru_maxrss would start from this process's own size.
            while run.poll() is None:
                found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
                peak = int(found[1]) if found else peak
                sleep(min(0.1, (perf_counter() - started) / 50))
        if run.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed: {log.read()[-2000:]}")
    return perf_counter() - started, peak / 1e6
