"""Inputs other than tables: images, texts, and the tensors of a user's own network.

Scoring sees only a few numbers of such a row, its *cells*: two halves of a hash of the encoded row
and, for a text, its oddity and whether it was truncated.
"""

from typing import Literal, get_args

from demur.schema.base import Record
from demur.schema.table import Rarity

Oddity = Literal["wordless", "foreign", "garbled"]
ODDITIES: tuple[Oddity, ...] = get_args(Oddity)
"""A text's oddity cell is 0 for none, and else counts from 1 in this order."""

ODDITY_CELL = 2
TRUNCATED_CELL = 3


class ImageSchema(Record):
    kind: Literal["image"] = "image"
    column: str
    """Where a table holds the images' paths."""
    height: int
    width: int
    channels: Literal[1, 3]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.height, self.width, self.channels


class TextSchema(Record):
    kind: Literal["text"] = "text"
    column: str
    max_tokens: int
    scripts: list[str]
    """Those of the training texts, as Unicode's names of letters begin: LATIN, CYRILLIC, CJK."""
    rarities: dict[Oddity, Rarity] = {}


class TensorSchema(Record):
    kind: Literal["tensor"] = "tensor"
    column: str = "x"
    shape: tuple[int, ...]
    """Of one row."""


MediaSchema = ImageSchema | TextSchema | TensorSchema
