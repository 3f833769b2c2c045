"""Make up an image, a text or a tensor like the training rows, without giving one of them away."""

import base64
import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from demur.arrays import Array, Floats
from demur.inputs.choice import encoder_for
from demur_training.media.features import FeatureDataset

_CANDIDATES = 12
_BLENDED_ROWS = 7
_LONGEST_SIDE = 64
_MOST_WORDS = 30


def example_value(dataset: FeatureDataset, score: Callable[[Floats, Floats], Floats]) -> Any:
    """Return the least strange of several blends of neighbours. `score` takes cells and inputs."""
    schema, train = dataset.schema, dataset.split.train
    encoder = encoder_for(schema, dataset.extractor.tokenizer)
    _, distinct = np.unique(dataset.cells[train, :2], axis=0, return_index=True)
    rows = train[distinct[:10_000]]
    points = dataset.inputs[rows, dataset.extractor.views["features"]]
    candidates = []
    for point in points[:: len(points) // _CANDIDATES + 1]:
        near = dataset.table.take(rows[np.square(points - point).sum(1).argsort()[:_BLENDED_ROWS]])
        if schema.kind == "text":
            candidates.append(_shared_words(near.column(schema.column).tolist()))
        else:
            mean = encoder.encode_table(near).mean(axis=0, dtype=np.float64)
            candidates.append(_png(mean) if schema.kind == "image" else _rounded(mean))
    encoded = encoder.encode_rows(candidates)
    cells = encoder.cells(encoded)
    ranked = np.argsort(score(cells, dataset.session.run(encoded)["features"]), kind="stable")
    made_up = (i for i in ranked if not (dataset.cells == cells[i]).all(axis=1).any())
    if schema.kind == "text":
        return next((candidates[i] for i in made_up if candidates[i]), "an example")
    return candidates[next(made_up, ranked[0])]


def _shared_words(texts: list[str]) -> str:
    """Return the words that most of the texts have, in their usual order."""
    places = defaultdict(list)
    for text in texts:
        words = list(dict.fromkeys(re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)?", text.lower())))
        for place, word in enumerate(words):
            places[word].append(place / len(words))
    counts = Counter({word: len(found) for word, found in places.items()})
    shared = [word for word, count in counts.most_common(_MOST_WORDS) if count > len(texts) / 2]
    return " ".join(sorted(shared, key=lambda word: float(np.mean(places[word]))))


def _png(mean: Array) -> str:
    pixels = mean.round().astype(np.uint8)
    picture = Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    file = io.BytesIO()
    picture.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _rounded(mean: Array) -> Any:
    return np.vectorize(lambda value: float(f"{value:.4g}"))(mean).tolist()
