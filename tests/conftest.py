from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from demur import Predictor
from demur_training.problem import Problem
from demur_training.workflows.training import train
from tests.media import digits, sentences
from tests.processes import demur, serving
from tests.tables import machines, trees, write_csv

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass
class Workspace:
    folder: Path
    summaries: dict[str, str]

    @property
    def models(self):
        return self.folder / "models"


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """A classifier and a two-target regressor, trained as a user would. Tests leave them as is."""
    folder = tmp_path_factory.mktemp("workspace")
    write_csv(folder / "trees.csv", trees(3000, seed=0))
    write_csv(folder / "machines.csv", machines(3000, seed=0))
    runs = {
        "trees": demur("train", "trees.csv", "--target", "species", "--no-time", cwd=folder),
        "machines": demur(
            "train", "machines.csv", "--target", "cost", "--target", "wear", cwd=folder
        ),
    }
    for run in runs.values():
        assert run.returncode == 0, run.stderr
    return Workspace(folder, {name: run.stdout for name, run in runs.items()})


@pytest.fixture(scope="session")
def digit_models(tmp_path_factory):
    """A folder of models with a CNN for the first 1,400 digits."""
    folder, (x, y) = tmp_path_factory.mktemp("digits"), digits()
    np.savez(folder / "digits.npz", x=x[:1400], y=y[:1400])
    return train(folder / "digits.npz", Problem([]), folder / "models", None).parents[1]


@pytest.fixture(scope="session")
def topic_model(tmp_path_factory):
    """One version of a text classifier."""
    folder = tmp_path_factory.mktemp("topics")
    write_csv(folder / "topics.csv", sentences())
    run = demur("train", "topics.csv", "--text", "text", "--target", "topic", cwd=folder)
    assert run.returncode == 0, run.stderr
    return folder / "models/topics/1"


@pytest.fixture(scope="session")
def classifier(workspace):
    return Predictor(workspace.models / "trees")


@pytest.fixture(scope="session")
def regressor(workspace):
    return Predictor(workspace.models / "machines")


@pytest.fixture(scope="session", params=[True, False], ids=["direct", "asgi"])
def direct(request):
    """Every test of HTTP runs with the direct path, and without it."""
    return request.param


@pytest.fixture(scope="session")
def server(workspace, direct):
    with serving(workspace.models, direct=direct) as running:
        yield running


@pytest.fixture(scope="session")
def media_server(digit_models, topic_model, tmp_path_factory, direct):
    """The digits and the topics, with a short queue."""
    models = tmp_path_factory.mktemp("media")
    (models / "digits").symlink_to(digit_models / "digits")
    (models / "topics").symlink_to(topic_model.parent)
    with serving(models, max_wait=0.3, direct=direct) as running:
        yield running


@pytest.fixture
def tree():
    return {
        "height": 20,
        "girth": 60,
        "age": 50,
        "soil": "clay",
        "pruned": False,
        "planted": "2016-03-01",
    }
