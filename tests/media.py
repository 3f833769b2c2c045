"""Generated images and sentences, and tiny networks in the Hugging Face layout."""

import io
import json
from itertools import product

import numpy as np
import torch
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits

_FRAMES = {
    "weather": (
        ["will it", "is it going to", "do you expect it to", "could it", "when will it"],
        ["rain", "snow", "be sunny", "get cold", "be windy"],
        ["today", "tomorrow", "this weekend", "in london", "on monday", "near the coast"],
    ),
    "bank": (
        ["please send", "transfer", "i want to move", "can you wire", "pay"],
        ["ten dollars", "my salary", "the rent", "some money", "fifty euros"],
        ["to my savings", "to my sister", "to the landlord", "abroad", "to checking", "by card"],
    ),
    "music": (
        ["play", "put on", "i want to hear", "start", "shuffle"],
        ["some jazz", "my playlist", "a rock song", "the new album", "piano music"],
        ["in the kitchen", "loudly", "again", "on the speaker", "for the party", "quietly"],
    ),
    "food": (
        ["how do i cook", "find a recipe for", "help me make", "show me how to bake", "prepare"],
        ["lasagna", "fresh bread", "chicken curry", "apple pie", "vegetable soup"],
        ["for dinner", "without eggs", "for four", "quickly", "in the oven", "with garlic"],
    ),
}


def sentences():
    return [
        {"text": " ".join(parts), "topic": topic}
        for topic, frames in _FRAMES.items()
        for parts in product(*frames)
    ]


def digits():
    """scikit-learn's 8 × 8 digits as uint8 images, shuffled."""
    data = load_digits()
    order = np.random.default_rng(0).permutation(len(data.target))
    return (data.images[order] * 15).astype(np.uint8), data.target[order]


def disc(radius, colour, generator, size=(96, 80)):
    picture = Image.new("RGB", size, tuple(generator.integers(215, 235, 3).tolist()))
    centre = (np.array(size) / 2 + generator.uniform(-4, 4, 2)).tolist()
    ImageDraw.Draw(picture).circle(centre, radius, colour)
    return picture


def saved(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def tiny_backbone(folder):
    """A ResNet with random weights, whose features still tell colours and sizes apart."""
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=16, hidden_sizes=[32, 48], depths=[1, 1])
    ResNetModel(config).save_pretrained(folder)
    settings = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder
