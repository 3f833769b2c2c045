"""A frozen network, as ONNX, with what its one output holds."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from demur.schema.media import MediaSchema

type View = Literal["features", "early", "late", "logits", "input"]


@dataclass(frozen=True)
class Extractor:
    """Encoded rows to (rows, width), in which the views lie side by side, features first."""

    name: str
    schema: MediaSchema
    graph: bytes
    widths: dict[View, int]
    tokenizer: bytes = b""
    exponential: bool = False
    """Whether its logits give evidence by exp, and not by the published softplus."""

    @property
    def views(self) -> dict[View, slice]:
        bounds = pairwise(accumulate(self.widths.values(), initial=0))
        return {name: slice(*pair) for name, pair in zip(self.widths, bounds, strict=True)}
