"""Encoded table rows to the dense vectors that a network takes."""

import numpy as np
import torch
from torch import Tensor, nn

from demur.arrays import Floats
from demur.schema.table import RARE_CODE, TableSchema

_STATISTICS_CELLS = 4_000_000
_CATEGORY_WIDTH = 6
_CLIP_MARGIN = 0.5
_BIN_GAIN = 3.0  # Lets the bins learn faster than the other weights that share their optimiser.


def slots_of(schema: TableSchema, *kinds: str, gated_only: bool = False) -> list[int]:
    return [
        slot
        for slot, column in enumerate(schema.slots)
        if column.kind in kinds and (column.gated or not gated_only)
    ]


def zero_if_missing(values: Tensor) -> Tensor:
    return torch.where(values.isnan(), 0.0, values)


def medians(values: Tensor) -> Tensor:
    # On CUDA this operation has no deterministic form.
    return values.cpu().nanmedian(dim=0).values.to(values.device)


def number_sample(inputs: Tensor, slots: list[int]) -> Tensor:
    """Return enough rows for statistics, in float64, with each column's extremes and any gap."""
    stride = inputs.numel() // _STATISTICS_CELLS + 1
    rows = set(range(0, len(inputs), stride))
    for column in (inputs[:, slot] for slot in slots if stride > 1):
        ends = column.nan_to_num(torch.inf).argmin(), column.nan_to_num(-torch.inf).argmax()
        rows.update(map(int, (*ends, column.isnan().byte().argmax())))
    return inputs[sorted(rows)][:, slots].double()


class Numbers(nn.Module):
    """Scaled numbers, and a flag for each that was ever missing in training."""

    slots: Tensor
    centre: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    sometimes_missing: Tensor

    def __init__(self, slots: list[int], inputs: Tensor, *, robust: bool) -> None:
        super().__init__()
        self.robust = robust
        values = number_sample(inputs, slots)
        centre = zero_if_missing(medians(values))
        filled = zero_if_missing(values - centre)
        scale = filled.std(dim=0)
        if robust:
            # A long tail would squeeze the bulk of the values into a point.
            bulk = np.diff(np.quantile(filled.cpu().numpy(), [0.1, 0.9], axis=0), axis=0)[0] / 2.56
            scale = torch.where(scale.new_tensor(bulk) > 0, scale.new_tensor(bulk), scale)
        scale = torch.where(scale > 0, scale, 1.0)
        self.register_buffer("slots", torch.tensor(slots))
        self.register_buffer("centre", centre.float())
        self.register_buffer("scale", scale.float())
        self.register_buffer("low", (filled.amin(dim=0) / scale).float() - _CLIP_MARGIN)
        self.register_buffer("high", (filled.amax(dim=0) / scale).float() + _CLIP_MARGIN)
        self.register_buffer("sometimes_missing", self.slots[values.isnan().any(dim=0).cpu()])
        self.width = len(slots) + len(self.sometimes_missing)

    def scaled(self, inputs: Tensor) -> Tensor:
        values = zero_if_missing((inputs.index_select(1, self.slots) - self.centre) / self.scale)
        # What a network does far outside its data is arbitrary, so it is not taken there.
        return torch.clamp(values, self.low, self.high) if self.robust else values.clamp(-1e6, 1e6)

    def forward(self, inputs: Tensor) -> Tensor:
        values = self.scaled(inputs)
        if self.robust:
            values = values / torch.sqrt(1 + (values / 5).square())
        if not len(self.sometimes_missing):
            return values
        return torch.cat(
            [values, inputs.index_select(1, self.sometimes_missing).isnan().float()], 1
        )


class Bins(nn.Module):
    """A few learned piecewise-linear functions of each number, which let a network take steps.

    Gorishniy, Rubachev and Babenko 2022, "On Embeddings for Numerical Features in Tabular Deep
    Learning".
    """

    start: Tensor
    slope: Tensor
    offset: Tensor

    def __init__(self, scaled: Tensor, bins: int, functions: int) -> None:
        super().__init__()
        found = [_knots(column, bins) for column in scaled.T.cpu().numpy()]
        bins = max(2, *map(len, found)) - 1
        padded = [np.pad(own, (0, bins + 1 - len(own)), mode="edge") for own in found]
        knots = torch.tensor(np.array(padded))
        lengths = knots.diff(dim=1)[:, None]
        in_use = lengths > 1e-4
        self.register_buffer("start", knots[:, None, :-1].contiguous())
        self.register_buffer("slope", torch.where(in_use, 1 / lengths, 0.0))
        self.register_buffer("offset", in_use.mT * 0.5)
        self.weight = nn.Parameter(torch.randn(len(knots), bins, functions) / (2 * bins**0.5))
        self.width = len(knots) * functions

    def forward(self, scaled: Tensor) -> Tensor:
        filled = ((scaled.T[:, :, None] - self.start) * self.slope).clamp(0, 1)
        weight = self.weight * _BIN_GAIN
        return (filled @ weight).transpose(0, 1).flatten(1) - (self.offset * weight).sum(
            1
        ).flatten()


def _knots(column: Floats, bins: int) -> Floats:
    """Quantiles that weigh a value by the root of its count, so that a spike takes few bins."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) > bins + 1:
        weight = np.sqrt(counts).cumsum()
        chosen = weight.searchsorted(np.linspace(0, weight[-1], bins + 1))
        values = values[np.unique(chosen.clip(max=len(values) - 1))]
    return values


class Categories(nn.Module):
    """A learned vector for each category. Those with under `fewest_rows` share the rare one's."""

    slots: Tensor
    highest: Tensor
    offsets: Tensor

    def __init__(self, slots: list[int], inputs: Tensor, fewest_rows: int) -> None:
        super().__init__()
        # Codes count up from the commonest category, so the frequent ones come first.
        counts = [torch.bincount(zero_if_missing(inputs[:, s]).long().clamp(min=0)) for s in slots]
        highest = torch.tensor([int((count[1:] >= fewest_rows).sum()) for count in counts])
        sizes = highest + 2
        self.register_buffer("slots", torch.tensor(slots))
        self.register_buffer("highest", highest.float())
        self.register_buffer("offsets", sizes.cumsum(0) - sizes)
        vectors = torch.randn(int(sizes.sum()), _CATEGORY_WIDTH) * 0.3
        # If training never meets a rare or a missing value, it stays neutral.
        vectors[self.offsets] = vectors[self.offsets + sizes - 1] = 0
        self.vectors = nn.Parameter(vectors)
        self.width = len(slots) * _CATEGORY_WIDTH

    def forward(self, inputs: Tensor) -> Tensor:
        codes = inputs.index_select(1, self.slots)
        known = torch.where(codes > self.highest, RARE_CODE, codes.clamp(min=RARE_CODE))
        index = torch.where(codes.isnan(), self.highest + 1, known).long() + self.offsets
        return nn.functional.embedding(index, self.vectors).flatten(1)


class Embedding(nn.Module):
    """(rows, slots) to (rows, width). The last `bins_width` outputs come from the bins."""

    def __init__(
        self,
        schema: TableSchema,
        inputs: Tensor,
        *,
        most_bins: int,
        robust: bool = True,
        gated_only: bool = False,
        fewest_rows: int = 1,
    ) -> None:
        super().__init__()
        numbers = slots_of(schema, "number", "date", gated_only=gated_only)
        categories = slots_of(schema, "category", gated_only=gated_only)
        self.categories = Categories(categories, inputs, fewest_rows) if categories else None
        self.numbers = (
            Numbers(numbers, inputs, robust=robust).to(inputs.device) if numbers else None
        )
        # The more columns, the less each one gets, so that the cost stays about the same.
        bins = min(most_bins, max(8, len(inputs) // 32), 1024 // max(1, len(numbers)))
        self.bins = None
        if self.numbers and bins >= 4:
            scaled = self.numbers.scaled(inputs[:: inputs.numel() // _STATISTICS_CELLS + 1])
            self.bins = Bins(scaled, bins, min(4, max(1, 96 // len(numbers))))
        self.bins_width = self.bins.width if self.bins else 0
        self.width = sum(part.width for part in (self.categories, self.numbers, self.bins) if part)
        self.to(inputs.device)

    def forward(self, inputs: Tensor) -> Tensor:
        parts = [part(inputs) for part in (self.categories, self.numbers) if part]
        if self.numbers and self.bins:
            parts.append(self.bins(self.numbers.scaled(inputs)))
        return torch.cat(parts, dim=1)
