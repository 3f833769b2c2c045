"""Notice rows that a model was fitted on, from a few short hashes kept in its manifest."""

import numpy as np

from demur.arrays import Array, Floats, Ints
from demur.schema.manifest import Fingerprint
from demur.schema.table import RARE_CODE, UNSEEN_CODE
from demur_training.splits import mix

_HASHES = 256
_FEWEST_MATCHES = 3
_TOLERATED_SHARE = 0.1


def fingerprint(inputs: Floats, fitted: Ints) -> Fingerprint:
    """Keep the smallest hashes of the `fitted` rows, which are a fair sample of them."""
    hashes = _hashes(inputs)
    repeats = 1 - len(np.unique(hashes)) / len(hashes)
    return Fingerprint(hashes=np.unique(hashes[fitted])[:_HASHES].tolist(), repeats=repeats)


def overlaps(known: Fingerprint, inputs: Floats) -> bool:
    """Whether more of the rows were fitted on than the table's own repeats would explain."""
    hashes = _hashes(inputs)
    if len(known.hashes) == _HASHES:
        hashes = hashes[hashes <= known.hashes[-1]]
    matches = int(np.isin(hashes, known.hashes).sum())
    return matches >= max(_FEWEST_MATCHES, (_TOLERATED_SHARE + 2 * known.repeats) * len(hashes))


def _hashes(inputs: Floats) -> Array:
    hashes = np.zeros(len(inputs), np.uint64)
    for slot in inputs.T:
        # An unseen category becomes a rare one once the bundle is written.
        values = np.nan_to_num(np.where(slot == UNSEEN_CODE, RARE_CODE, slot), nan=np.pi) + 0
        hashes = mix(hashes + values.view(np.uint32))
    return hashes >> 32
