"""Run long inputs in slices, which bounds memory."""

from collections.abc import Callable

import numpy as np

from demur.arrays import PADDING, Array, Ints, Outputs, joined

MAX_BATCH_ROWS = 256


def get_tensor(inputs: Array) -> Array:
    """Return what the graph takes of encoded rows. Those of texts are records."""
    return inputs["tokens"] if inputs.dtype.names else inputs


def run_in_slices(
    run: Callable[[Array], Outputs],
    inputs: Array,
    max_rows: int,
    count_slice_texts: Callable[[Ints], int],
) -> Outputs:
    """`count_slice_texts` says how many texts, of these descending lengths, form the next slice."""
    if inputs.dtype.names:
        return _run_by_length(run, get_tensor(inputs), count_slice_texts)
    if len(inputs) <= max_rows:
        return run(inputs)
    starts = range(0, len(inputs), max_rows)
    return joined([run(inputs[start : start + max_rows]) for start in starts])


def _run_by_length(
    run: Callable[[Array], Outputs], tokens: Array, count_slice_texts: Callable[[Ints], int]
) -> Outputs:
    """Run texts of similar length together, so that a long one does not pad all the others."""
    lengths = np.maximum((tokens != PADDING).sum(axis=1), 1)
    order = np.argsort(-lengths, kind="stable")
    lengths, start, parts = lengths[order], 0, []
    while start < len(order):
        end = start + count_slice_texts(lengths[start:])
        parts.append(run(tokens[order[start:end], : lengths[start]]))
        start = end
    inverse_order = np.argsort(order)
    return {name: values[inverse_order] for name, values in joined(parts).items()}
