"""Texts to records of their token ids, their oddity and whether they were truncated."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from demur.arrays import PADDING, Array, Floats
from demur.errors import show
from demur.inputs.cells import CellError, as_category, is_nan
from demur.inputs.encoder import Rows, ValueEncoder
from demur.inputs.table import Table
from demur.schema.media import ODDITIES, Oddity, TextSchema

_CHARACTERS_A_TOKEN = 40
"""No real text has more, so the rest of a huge one need not be tokenised."""
_LETTER = re.compile(r"[^\W\d_]")
_MOSTLY = 0.7
_LETTERS_A_PIECE = 2.5
_FEWEST_LETTERS = 5


def scripts_of(text: str) -> Counter[str]:
    """Count a text's letters by script."""
    if text.isascii():
        return +Counter(LATIN=len(_LETTER.findall(text)))
    counts: Counter[str] = Counter()
    for letter, count in Counter(_LETTER.findall(unicodedata.normalize("NFKC", text))).items():
        counts[unicodedata.name(letter, "UNNAMED").partition(" ")[0]] += count
    return counts


class TextEncoder(ValueEncoder):
    def __init__(self, schema: TextSchema, tokenizer: bytes) -> None:
        fields = [("tokens", np.int32, (schema.max_tokens,)), ("notes", np.uint8, (2,))]
        super().__init__(schema.column, np.dtype(fields))
        self.max_rows = min(self.max_rows, 1_000)
        self._max_tokens = schema.max_tokens
        self._scripts = set(schema.scripts)
        self._tokenizer = Tokenizer.from_buffer(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(schema.max_tokens)
        # A caller's "[SEP]" is text like any other.
        self._tokenizer.encode_special_tokens = True

    def cells(self, inputs: Array) -> Floats:
        return np.column_stack([super().cells(inputs), inputs["notes"]])

    def work(self, rows: Rows) -> float:
        """About the number of tokens, at four characters each, and some for being a row."""
        lengths = (len(text) / 4 if isinstance(text, str) else 0 for text in rows)
        return sum(4 + min(length, self._max_tokens) for length in lengths)

    def _values(self, table: Table) -> Iterable[Any]:
        cells = table.column(self._column)
        return cells if cells.dtype == object else map(as_category, cells.tolist())

    def _read(self, value: Any) -> tuple[Array, tuple[int, bool]]:
        if not (isinstance(value, str) or value is None or is_nan(value)):
            raise CellError(f"{show(value)} is not a text. This model's rows are strings.")
        whole = value.strip() if isinstance(value, str) else ""
        kept = whole[: _CHARACTERS_A_TOKEN * self._max_tokens]
        text = unicodedata.normalize("NFC", kept.encode(errors="replace").decode())
        encoding = self._tokenizer.encode(text)
        tokens = np.full(self._max_tokens, PADDING, np.int32)
        tokens[: len(encoding)] = encoding.ids
        oddity = self._oddity(text, encoding)
        truncated = len(kept) < len(whole) or bool(encoding.overflowing)
        return tokens, (ODDITIES.index(oddity) + 1 if oddity else 0, truncated)

    def _oddity(self, text: str, encoding: Encoding) -> Oddity | None:
        scripts = scripts_of(text)
        if not scripts:
            return "wordless"
        if sum(scripts[name] for name in scripts.keys() - self._scripts) > scripts.total() / 2:
            return "foreign"
        if not _is_garbled(text, encoding):
            return None
        # A tokenizer that keeps case spells real words in capitals in tiny pieces too.
        lower = text.lower()
        return "garbled" if _is_garbled(lower, self._tokenizer.encode(lower)) else None


def _is_garbled(text: str, encoding: Encoding) -> bool:
    """Whether most letters are in words that the tokenizer can spell only in tiny pieces."""
    letters = unreadable = 0
    tokens = zip(encoding.word_ids, encoding.offsets, strict=True)
    for word, group in groupby(tokens, key=lambda token: token[0]):
        if word is not None:
            spans = [span for _, span in group]
            spelt = text[spans[0][0] : spans[-1][1]]
            if count := len(_LETTER.findall(spelt)):
                letters += count
                # A word too long to be spelt at all is one unknown token.
                is_whole = len(spans) == 1 and count <= _CHARACTERS_A_TOKEN
                if not is_whole and (
                    len(spans) == 1 or len(spelt) <= _LETTERS_A_PIECE * len(spans)
                ):
                    unreadable += count
    return letters >= _FEWEST_LETTERS and unreadable > _MOSTLY * letters
