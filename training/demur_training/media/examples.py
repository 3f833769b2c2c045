"""A column of images, texts or tensors, checked, labelled and split."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.arrays import Array, Floats
from demur.errors import InputError, show
from demur.inputs.cells import CellError
from demur.inputs.image_encoder import image_sources
from demur.inputs.pictures import open_picture, pixels
from demur.inputs.table import Table
from demur.schema.media import ODDITIES, ODDITY_CELL, MediaSchema
from demur_training import splits
from demur_training.examples import Examples, read_targets, split_rows
from demur_training.problem import Problem
from demur_training.tables.columns import rarity
from demur_training.tables.notes import label_notes, spelling_notes, split_notes
from demur_training.tables.time_order import read_times

_THUMBNAIL = (24, 24, 3)
_MOST_NAMED = 10


@dataclass(frozen=True)
class MediaExamples(Examples):
    shape: tuple[int, ...]
    """A tensor's shape, or the images' median height and width and their channels."""


def prepare_media(source: Table, problem: Problem) -> MediaExamples:
    notes: list[str] = []
    if problem.column in problem.targets:
        raise InputError(f"The options name {show(problem.column)} twice. Give it one job.")
    if problem.media != "tensor":
        source, notes = _without_blanks(source, problem)
    labelled = read_targets(source, problem)
    table, outliers, labels, truth, _ = labelled
    shape: tuple[int, ...] = ()
    if problem.media == "text":
        keys = splits.row_keys(_folded(table, problem.column), [problem.column], problem.seed)
    else:
        values = table.column(problem.column)
        if problem.media == "image":
            _survey(outliers, problem.column)
            shape, hashes = _survey(table, problem.column)
        else:
            shape, hashes = values[0].shape, [zlib.crc32(row.tobytes()) for row in values]
        keys = splits.mix(np.array(hashes, np.uint64) + np.uint64(problem.seed << 32))
    times = read_times(table, problem.time, {}) if problem.time else None
    split = split_rows(labelled, problem, times, lambda: keys)
    notes += labelled.notes + split_notes(problem, problem.time, {})
    if labels:
        notes += label_notes(labels, truth[split.train])
        notes += spelling_notes({problem.targets[0]: [str(label) for label in labels]})
    return MediaExamples(table, outliers, labels, truth, split, problem.time, notes, shape)


def with_oddities_of(schema: MediaSchema, cells: Floats) -> MediaSchema:
    """Make an odd text as strange as such texts are rare among these rows."""
    if schema.kind != "text":
        return schema
    counts = np.bincount(cells[:, ODDITY_CELL].astype(int), minlength=len(ODDITIES) + 1)[1:]
    rarities = {odd: rarity(int(n), len(cells)) for odd, n in zip(ODDITIES, counts, strict=True)}
    return schema.model_copy(update={"rarities": rarities})


def _without_blanks(table: Table, problem: Problem) -> tuple[Table, list[str]]:
    cells = table.column(problem.column)
    if cells.dtype != object:
        raise InputError(
            f"{show(problem.column)} holds numbers or nothing, and --{problem.media} takes "
            f"a column of {'texts' if problem.media == 'text' else 'paths'}."
        )
    blank = np.array([isinstance(cell, str) and not cell.strip() for cell in cells.tolist()])
    if not blank.any():
        return table, []
    return table.take(~blank), [f"Left out {blank.sum():,} rows with an empty {problem.column}."]


def _folded(table: Table, column: str) -> Table:
    """Texts that differ only in case or spacing are copies."""
    folded = [" ".join(text.casefold().split()) for text in table.column(column).tolist()]
    return replace(table, columns={column: np.array(folded, object)})


def _survey(table: Table, column: str) -> tuple[tuple[int, ...], list[int]]:
    """Return the usual shape and a hash of each image. Bad files are all named, before training."""
    sizes: list[tuple[int, ...]] = []
    hashes: list[int] = []
    failures: list[InputError] = []
    in_colour = Counter[bool]()
    for row, source in enumerate(image_sources(table, column)):
        try:
            size, small = _glance(source)
        except CellError as error:
            failures.append(table.cell_error(column, row, str(error)))
            continue
        sizes.append(size)
        hashes.append(zlib.crc32(small.tobytes()))
        in_colour[small.ndim == 3 and bool((small != small[:, :, :1]).any())] += 1
    if failures:
        listed = "\n".join(map(str, failures[:_MOST_NAMED]))
        raise InputError(
            f"{len(failures):,} of {len(table):,} images cannot be used. Mend or remove them:"
            f"\n{listed}" + "\n..." * (len(failures) > _MOST_NAMED)
        )
    height, width = np.median(sizes or [(0, 0)], axis=0).astype(int).tolist()
    return (height, width, 3 if in_colour[True] else 1), hashes


def _glance(source: Any) -> tuple[tuple[int, ...], Array]:
    """Return an image's height and width, and enough of its pixels to tell it from others."""
    if (
        isinstance(source, np.ndarray)
        and source.dtype == np.uint8
        and source.shape[2:] in ((), (3,))
    ):
        return source.shape[:2], source
    with open_picture(source) as picture:
        size = picture.height, picture.width
        return size, pixels(picture, _THUMBNAIL)
