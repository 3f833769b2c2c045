"""The numpy arrays that pass between layers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

PADDING = -1
"""Fills up the token ids of a text that is shorter than the longest."""

type Outputs = dict[str, Floats]
"""What a graph returns, by output name. The first axis of each array is the row."""


def joined(parts: Sequence[Outputs]) -> Outputs:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Measured(NamedTuple):
    """All that a verdict on some rows needs. Far smaller than the rows, if they are images."""

    cells: Floats
    outputs: Outputs

    def take(self, rows: Ints | Bools | slice) -> Measured:
        return Measured(self.cells[rows], {name: v[rows] for name, v in self.outputs.items()})

    @staticmethod
    def join(parts: Sequence[Measured]) -> Measured:
        cells, outputs = zip(*parts, strict=True)
        return parts[0] if len(parts) == 1 else Measured(np.concatenate(cells), joined(outputs))
