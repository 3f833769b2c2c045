"""What every peer does with its rows: `demur.Predictor`, on the bundle in BUNDLE."""

import os
from itertools import accumulate, pairwise

from demur import Predictor


def load() -> Predictor:
    return Predictor(os.environ["BUNDLE"], device="cpu")


def answers(predictor: Predictor, requests: list[list]) -> list[dict]:
    """Answer several requests' rows in one batch."""
    predictions = predictor.predict([row for rows in requests for row in rows])
    bounds = pairwise(accumulate(map(len, requests), initial=0))
    return [{"model": "m", "version": "1", "predictions": predictions[a:b]} for a, b in bounds]
