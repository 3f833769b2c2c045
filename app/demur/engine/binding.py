"""I/O binding: the device buffers of one input shape, at fixed addresses for a CUDA graph."""

from itertools import accumulate
from typing import Any

import numpy as np

from demur.arrays import PADDING, Array, Outputs
from demur.engine.devices import ort

_ALIGNMENT_BYTES = 256


class ShapeBinding:
    """`batch` has the shape to bind. `row_outputs` gives each output's type and row shape."""

    def __init__(
        self,
        session: Any,
        batch: Array,
        row_outputs: Outputs,
        memory: tuple[str, int],
        graph_id: int,
    ) -> None:
        allocate = ort.OrtValue.ortvalue_from_shape_and_type
        self._session, self._binding = session, session.io_binding()
        self._host_input = np.array(batch, order="C")
        self._device_input = allocate(batch.shape, batch.dtype.type, *memory)
        self._binding.bind_ortvalue_input(session.get_inputs()[0].name, self._device_input)
        # The outputs are regions of one buffer, so that one device-to-host copy returns them all.
        sizes = [len(batch) * values[:1].nbytes for values in row_outputs.values()]
        *offsets, total_bytes = accumulate((n + -n % _ALIGNMENT_BYTES for n in sizes), initial=0)
        self._device_output = allocate([total_bytes], np.uint8, *memory)
        self._regions = {}
        for (name, values), offset in zip(row_outputs.items(), offsets, strict=True):
            row_shape, address = values.shape[1:], self._device_output.data_ptr() + offset
            self._binding.bind_output(
                name, *memory, values.dtype.type, (len(batch), *row_shape), address
            )
            self._regions[name] = row_shape, values.dtype, offset
        self._run_options = ort.RunOptions()
        self._run_options.add_run_config_entry("gpu_graph_id", str(graph_id))

    def run(self, tensor: Array) -> Outputs:
        """Run `tensor`, which is no larger than the bound shape on its first two axes."""
        row_count, length = tensor.shape[:2]
        # Rows do not affect each other, so those past row_count may keep their previous values.
        self._host_input[:row_count, :length] = tensor
        if length < self._host_input.shape[1]:
            self._host_input[:row_count, length:] = PADDING
        self._device_input.update_inplace(self._host_input)
        # A copy from pageable memory may return before the data has reached the device.
        self._binding.synchronize_inputs()
        self._session.run_with_iobinding(self._binding, self._run_options)
        # On the CPU provider, numpy() is a view of the buffer that the next run overwrites.
        packed = self._device_output.numpy().copy()
        return {
            name: np.ndarray((row_count, *row_shape), dtype, packed, offset)
            for name, (row_shape, dtype, offset) in self._regions.items()
        }
