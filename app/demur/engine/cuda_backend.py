"""Run a graph on a GPU, at a fixed set of padded shapes that are all verified at load.

A small batch is bound by kernel launches, so each shape is captured as one CUDA graph. A bad
capture returns wrong outputs with no error, hence the comparison with the CPU's.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from demur.arrays import PADDING, Array, Ints, Outputs
from demur.engine.binding import ShapeBinding
from demur.engine.device_thread import call_on_device_thread, release_on_device_thread
from demur.engine.devices import count_nodes
from demur.engine.slicing import run_in_slices
from demur.errors import DeviceError

_ROW_COUNTS = [2**power for power in range(12)]
_TOKEN_COUNTS = [16, 32, 64, 128, 256]
_MAX_VALUES = 2**24
_MAX_TOKENS = 2**14
_TOLERANCE, _MIN_TOLERANCE = 5e-3, 1e-6


class CudaBackend:
    """`sample` is the graph's input for one row, and `run_reference` runs it on the CPU.

    `memory` is the device type and index of the buffers. Raises DeviceError on a wrong output.
    """

    def __init__(
        self,
        create_session: Callable[[], Any],
        memory: tuple[str, int],
        sample: Array,
        run_reference: Callable[[Array], Outputs],
    ) -> None:
        self._sessions: list[Any] = []
        self._bindings: dict[tuple[int, int], ShapeBinding] = {}
        release_on_device_thread(self, self._bindings.clear)
        release_on_device_thread(self, self._sessions.clear)
        call_on_device_thread(lambda: self._sessions.append(create_session()))
        self.node_counts = count_nodes(self._sessions[0])
        probes = {probe.shape[1]: probe for probe in _make_probes(sample)}
        expected = {length: run_reference(probe) for length, probe in probes.items()}
        max_values = _MAX_TOKENS if sample.dtype == np.int32 else _MAX_VALUES
        self._lengths = list(probes)
        self._max_rows: dict[int, int] = {
            length: max(n for n in _ROW_COUNTS if n == 1 or n * probe[0].size <= max_values)
            for length, probe in probes.items()
        }
        self.max_rows = self._max_rows[self._lengths[-1]]
        # Largest first, so that the smaller shapes reuse its scratch memory.
        shapes = [
            (row_count, length)
            for length in reversed(self._lengths)
            for row_count in reversed(_ROW_COUNTS)
            if row_count <= self._max_rows[length]
        ]
        # One task a shape, so that during a hot reload the other models' batches run in between.
        for row_count, length in shapes:
            batch = probes[length][np.arange(row_count) % 2]
            call_on_device_thread(partial(self._bind_shape, batch, expected[length], memory))
        # Only after every capture, since one may overwrite memory that an earlier graph reads.
        for row_count, length in shapes:
            self._verify_shape(row_count, probes[length], expected[length])

    def run(self, inputs: Array) -> Outputs:
        return run_in_slices(self._run_tensor, inputs, self.max_rows, self._count_slice_texts)

    def _run_tensor(self, tensor: Array) -> Outputs:
        shape = _round_up(len(tensor), _ROW_COUNTS), _round_up(tensor.shape[1], self._lengths)
        return call_on_device_thread(partial(self._bindings[shape].run, tensor))

    def _count_slice_texts(self, lengths: Ints) -> int:
        return self._max_rows[_round_up(int(lengths[0]), self._lengths)]

    def _bind_shape(self, batch: Array, row_outputs: Outputs, memory: tuple[str, int]) -> None:
        binding = ShapeBinding(self._sessions[0], batch, row_outputs, memory, len(self._bindings))
        self._bindings[len(batch), batch.shape[1]] = binding
        binding.run(batch)  # ONNX Runtime warms up and captures within a graph id's first run.

    def _verify_shape(self, row_count: int, probe: Array, expected: Outputs) -> None:
        for first_index in (1, 0):
            indices = (first_index + np.arange(row_count)) % 2
            for name, actual in self._run_tensor(probe[indices]).items():
                # Outputs differ in scale by orders of magnitude, so each has its own tolerance.
                scale = np.abs(expected[name]).max(initial=0, where=np.isfinite(expected[name]))
                tolerances = _TOLERANCE, max(_TOLERANCE * float(scale), _MIN_TOLERANCE)
                if not np.allclose(actual, expected[name][indices], *tolerances, equal_nan=True):
                    raise DeviceError(
                        f"output {name!r} differs from the CPU's at the input shape "
                        f"{(row_count, *probe.shape[1:])}"
                    )


def _round_up(size: int, sizes: list[int]) -> int:
    return sizes[bisect_left(sizes, size)]


def _make_probes(sample: Array) -> Iterator[Array]:
    """Yield two different valid rows for each padded length, shortest first."""
    row = sample[0]
    if row.dtype == np.int32:
        for length in [*(count for count in _TOKEN_COUNTS if count < len(row)), len(row)]:
            tokens = np.resize(row[row != PADDING], length)
            shorter = np.where(np.arange(length) <= length // 2, tokens[::-1], PADDING)
            yield np.stack([tokens, shorter])
    else:
        yield np.stack([row, ~row if row.dtype == np.uint8 else np.full_like(row, not row.any())])
