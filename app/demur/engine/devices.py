"""Which execution provider a device's name stands for, and what must be there for it to work."""

import ctypes
import math
import os
import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from demur.errors import DeviceError, show

# Official builds send telemetry unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

__all__ = ["InvalidArgument", "ort"]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
CUDA_MEMORY = "cuda"

_FATAL_ONLY = 4


def cuda_index(device: str) -> int | None:
    """Return the GPU that a device asks for, or None for the CPU."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", str(device))):
        raise DeviceError(f"Unknown device {show(device)}. Use auto, cpu, cuda or cuda:N.")
    return None if device == "cpu" else int(match[1] or 0)


def open_session(graph: bytes, provider: str, settings: dict[str, str], thread_count: int) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # Threads that spin on after a run would take the cores that decode the next request.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(graph, options, [(provider, settings)], enable_fallback=0)
    # A session that is asked for CUDA silently starts on the CPU if CUDA is absent.
    if session.get_providers()[0] != provider:
        raise DeviceError("ONNX Runtime could not load its CUDA provider or CUDA's libraries")
    return session


def open_cuda_session(graph: bytes, index: int, *, capture: bool) -> Any:
    settings = {
        "device_id": str(index),
        "enable_cuda_graph": str(int(capture)),
        # TF32 moves outputs by about 1e-3, which would shift thresholds calibrated on a CPU.
        "use_tf32": "0",
        # The default search for a convolution's algorithm takes seconds for each new shape.
        "cudnn_conv_algo_search": "HEURISTIC",
    }
    return open_session(graph, CUDA, settings, 1)


def count_nodes(session: Any) -> dict[str, Counter[str]]:
    """Count a session's operators, by the provider that runs them."""
    counts: dict[str, Counter[str]] = {}
    for part in session.get_provider_graph_assignment_info():
        operators = (node.op_type for node in part.get_nodes())
        counts.setdefault(part.ep_name, Counter()).update(operators)
    return counts


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def prepare_cuda() -> None:
    if CUDA not in ort.get_available_providers():
        raise DeviceError("this build of ONNX Runtime has no CUDA provider")
    if not has_driver():
        raise DeviceError("no NVIDIA driver was found")
    ort.preload_dlls()


def usable_cores() -> int:
    """In a container that is its CPU limit. ONNX Runtime would count the host's cores."""
    cores = os.process_cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except OSError, ValueError:  # There is no such file, or its quota is "max".
        return cores
    return min(cores, math.ceil(quota / period))
