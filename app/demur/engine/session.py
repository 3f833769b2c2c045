"""One graph, loaded and warmed, and the choice of a backend for each batch."""

import math
import re
from collections import Counter
from functools import partial
from timeit import repeat

import numpy as np

from demur.arrays import Array, Outputs
from demur.engine import devices
from demur.engine.cpu_backend import CpuBackend
from demur.engine.cuda_backend import CudaBackend
from demur.engine.slicing import get_tensor
from demur.errors import BundleError, DeviceError

_LARGE_GRAPH_BYTES = 16 * 2**20
# cudaError_t: old driver, no device, invalid device, no kernel for it, driver mismatch.
_PERMANENT_ERROR = re.compile(r"CUDA failure (35|100|101|209|803)\b")


class Session:
    """`device` is where the graph really runs, except for batches of up to `max_cpu_rows`.

    `fallback_cause` is why `auto` got no GPU, and `capture_failure` why a GPU runs no CUDA graphs.
    A large graph spreads each CPU run over `cores`. A small one gains nothing, and uses one.
    """

    def __init__(
        self,
        graph: bytes,
        warm_up: Array,
        device: str = "auto",
        cores: int | None = None,
        *,
        is_large: bool | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        self.is_large = len(graph) > _LARGE_GRAPH_BYTES if is_large is None else is_large
        self.device, self.max_cpu_rows = "cpu", math.inf
        self.fallback_cause: str | None = None
        self.is_fallback_transient = False
        self.capture_failure: str | None = None
        index = devices.cuda_index(device)
        thread_count = (cores or devices.usable_cores()) if self.is_large else 1
        # The CPU comes first, so that a broken graph is not reported as a fault of the GPU.
        try:
            cpu = CpuBackend(graph, warm_up, thread_count)
            cpu.run(warm_up)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise BundleError(f"ONNX Runtime cannot run the graph: {error}") from error
        self._small_batch_backend: CpuBackend | CudaBackend = cpu
        self._backend: CpuBackend | CudaBackend = cpu
        if index is None:
            return
        try:
            cuda = self._load_on_cuda(graph, get_tensor(warm_up)[:1], index, cpu, cuda_graphs)
            self.max_cpu_rows = _measure_crossover(cpu, cuda, warm_up) if device == "auto" else 0
        except Exception as error:
            self.fallback_cause = _summarise_error(error)
            is_permanent = isinstance(error, DeviceError) or _PERMANENT_ERROR.search(str(error))
            self.is_fallback_transient = not is_permanent
            if device != "auto":
                raise DeviceError(
                    f"CUDA does not work here: {self.fallback_cause}. It needs an NVIDIA GPU, "
                    "driver 580 or newer, demur's `gpu` extra, and no plain `onnxruntime` package "
                    "beside `onnxruntime-gpu`. To serve on the CPU, pass --device cpu."
                ) from None
            return
        self._backend, self._small_batch_backend = cuda, cpu if self.max_cpu_rows else cuda
        self.device = f"cuda:{index}" if index else "cuda"

    @property
    def node_counts(self) -> dict[str, Counter[str]]:
        """The graph's operators on `device`, by the provider that runs them."""
        return self._backend.node_counts

    def run(self, inputs: Array) -> Outputs:
        is_small = len(inputs) <= self.max_cpu_rows
        return (self._small_batch_backend if is_small else self._backend).run(inputs)

    def _load_on_cuda(
        self, graph: bytes, sample: Array, index: int, cpu: CpuBackend, cuda_graphs: bool
    ) -> CudaBackend:
        def load_backend(*, capture: bool) -> CudaBackend:
            create_session = partial(devices.open_cuda_session, graph, index, capture=capture)
            return CudaBackend(create_session, (devices.CUDA_MEMORY, index), sample, cpu.run_tensor)

        devices.prepare_cuda()
        if not cuda_graphs:
            return load_backend(capture=False)
        try:
            return load_backend(capture=True)
        except Exception as error:
            capture_failure = _summarise_error(error)
        # A new session, since an uncaptured run may overwrite memory that a captured graph reads.
        backend = load_backend(capture=False)
        self.capture_failure = capture_failure
        return backend


def _measure_crossover(cpu: CpuBackend, cuda: CudaBackend, sample: Array) -> int:
    """Return the largest row count, a power of two or 0, up to which the CPU is the faster."""
    row_count = 1
    while row_count <= cuda.max_rows:
        batch = sample[np.zeros(row_count, int)]
        cpu_seconds, cuda_seconds = (
            min(repeat(partial(backend.run, batch), number=1, repeat=5)) for backend in (cpu, cuda)
        )
        if cuda_seconds < cpu_seconds:
            break
        row_count *= 2
    return row_count // 2


def _summarise_error(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0][:300]
