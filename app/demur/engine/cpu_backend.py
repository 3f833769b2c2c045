"""Run a graph on the CPU provider, in slices that keep its layers in the cache."""

import numpy as np

from demur.arrays import Array, Ints, Outputs
from demur.engine.devices import CPU, count_nodes, open_session
from demur.engine.slicing import MAX_BATCH_ROWS, run_in_slices

_SLICE_VALUES = 2**16
_SLICE_TOKENS = 1024


class CpuBackend:
    def __init__(self, graph: bytes, sample: Array, thread_count: int) -> None:
        self._session = open_session(graph, CPU, {}, thread_count)
        self._input_name = self._session.get_inputs()[0].name
        self._output_names = [output.name for output in self._session.get_outputs()]
        self._max_rows = MAX_BATCH_ROWS
        if sample.ndim > 2:
            self._max_rows = max(1, min(MAX_BATCH_ROWS, _SLICE_VALUES // sample[0].size))
        self.node_counts = count_nodes(self._session)

    def run(self, inputs: Array) -> Outputs:
        return run_in_slices(self.run_tensor, inputs, self._max_rows, _count_slice_texts)

    def run_tensor(self, tensor: Array) -> Outputs:
        values = self._session.run(self._output_names, {self._input_name: tensor})
        return dict(zip(self._output_names, values, strict=True))


def _count_slice_texts(lengths: Ints) -> int:
    """On a CPU padding costs as much as text, so a slice holds only texts of similar length."""
    candidates = lengths[: min(MAX_BATCH_ROWS, _SLICE_TOKENS // lengths[0])]
    return max(1, int(np.count_nonzero(candidates > 0.75 * lengths[0])))
