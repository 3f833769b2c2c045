"""Share the rows out among the splits, each of which has one job.

Training rows fit weights, scalers and reference points. Validation rows choose λ, β, the stopping
point, the temperature and the scales of scores. Calibration rows are only ranked. Where rows have
a time, the latest are kept back as well, to test the finished model on its future.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from demur.arrays import Array, Bools, Floats, Ints
from demur.errors import InputError
from demur.inputs.table import Table

FEWEST_ROWS = 40
MAX_CALIBRATION_ROWS = 10_000
_MAX_VALIDATION_ROWS = 5_000


@dataclass(frozen=True)
class Split:
    train: Ints
    validation: Ints
    calibration: Ints
    backtest: Ints

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in vars(self).items() if len(rows)}


def row_keys(table: Table, names: list[str], seed: int) -> Array:
    """Hash each row's cells.

    Splitting by this keeps copies of a row together, and keeps a held-out row held out when the
    model is retrained on a longer file.
    """
    keys = np.zeros(len(table), np.uint64)
    for name in names:
        cells = table.column(name)
        if cells.dtype == object:
            bits = np.array([zlib.crc32(cell.encode()) for cell in cells.tolist()], np.uint64)
        else:
            bits = (np.where(np.isnan(cells), np.inf, cells) + 0.0).view(np.uint64)
        keys += mix(mix(bits) + np.uint64(zlib.crc32(f"{seed} {name}".encode())))
    return keys


def separate_common_rows(keys: Array, seed: int) -> Array:
    """Give each copy of a very common row a key of its own.

    Such a row is a value that traffic will keep sending, not an accident of copying. Kept together,
    its copies would swamp one split, and a table of a few switches could not be split at all.
    """
    _, unit, counts = np.unique(keys, return_inverse=True, return_counts=True)
    common = counts[unit] > max(5, len(keys) / 500)
    fresh = np.random.default_rng(seed).integers(2**64, size=len(keys), dtype=np.uint64)
    return np.where(common, fresh, keys)


def split_at_random(keys: Array, strata: Ints, seed: int) -> Split:
    """Keep rows with one key together, and give each stratum its share of every split."""
    _, first, unit, sizes = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    place = np.empty(len(sizes))
    generator = np.random.default_rng(seed)
    for stratum in np.unique(strata[first]):
        members = np.flatnonzero(strata[first] == stratum)
        place[members] = (np.arange(len(members)) + generator.random()) / len(members)
        place[members[-1]] = 1  # Training sees every class.
    calibration, validation = _held_out_sizes(len(keys))
    parts = _cut(place, unit, [calibration, validation])
    return Split(parts[2], parts[1], parts[0], np.array([], np.intp))


def split_unseen(keys: Array, seen: Bools) -> Split:
    """Train on the rows that a network has `seen`, and share out the others."""
    seen = np.isin(keys, keys[seen])
    if (unseen := np.flatnonzero(~seen)).size < FEWEST_ROWS:
        raise InputError(
            f"held_out has {len(unseen)} rows that are not also in x, and calibrating takes at "
            f"least {FEWEST_ROWS}. Hold out rows that the network was not trained on."
        )
    _, unit = np.unique(keys[unseen], return_inverse=True)
    validation = min(0.4 * len(unseen), _MAX_VALIDATION_ROWS)
    place = np.arange(unit.max() + 1.0)
    first, rest = (unseen[part] for part in _cut(place, unit, [round(validation)]))
    return Split(np.flatnonzero(seen), first, rest[:MAX_CALIBRATION_ROWS], np.array([], np.intp))


def split_in_time(times: Floats, groups: Array | None) -> Split:
    """Split into consecutive periods. A moment, or a group if there are any, is never divided."""
    _, unit = np.unique(times if groups is None else groups, return_inverse=True)
    mean_time = np.bincount(unit, times - times.min()) / np.bincount(unit)
    calibration, validation = _held_out_sizes(len(times))
    backtest = min(len(times) * 8 // 100, MAX_CALIBRATION_ROWS)
    parts = _cut(-mean_time, unit, [backtest, calibration, validation])
    return Split(*reversed(parts))


def _held_out_sizes(rows: int) -> tuple[int, int]:
    """Small tables give up a larger share: it takes 99 calibration rows to flag at 0.01."""
    calibration = min(max(0.12 * rows, min(0.2 * rows, 150)), MAX_CALIBRATION_ROWS)
    validation = min(max(0.1 * rows, min(0.15 * rows, 120)), _MAX_VALIDATION_ROWS)
    return round(calibration), round(validation)


def _cut(place: Floats, unit: Ints, sizes: list[int]) -> list[Ints]:
    """Deal whole units out in order of `place`, until each part has its size. The rest is last."""
    order = np.argsort(place, kind="stable")
    rows_so_far = np.bincount(unit)[order].cumsum()
    part = np.full(len(order), len(sizes))
    start = dealt = 0
    for index, size in enumerate(sizes):
        end = int(rows_so_far.searchsorted(dealt + size)) + 1
        if end >= len(order) or len(unit) - rows_so_far[end - 1] < len(unit) / 5:
            raise InputError(
                f"The rows fall into {len(order):,} groups or moments, which are too few or too "
                "uneven to keep apart. Leave out --group, pass --no-time, or choose a finer column."
            )
        part[order[start:end]] = index
        start, dealt = end, int(rows_so_far[end - 1])
    return [np.flatnonzero(part[unit] == index) for index in range(len(sizes) + 1)]


def mix(bits: Array) -> Array:
    """SplitMix64's finaliser: each input bit sways every output bit."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31))
