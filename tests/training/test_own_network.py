import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from demur import InputError, Predictor
from demur.inputs.files.chunks import ReadOptions
from demur.offline.scoring import score_file
from demur_training import (
    DAPPrClassifier,
    VIDSRegressor,
    dappr_loss,
    export_network,
    fit_head,
    train_network,
)
from tests.tables import flag_rate


def blobs(rows, seed):
    generator = np.random.default_rng(seed)
    y = generator.integers(3, size=rows)
    return (generator.normal(size=(rows, 4)) + 5 * np.eye(4)[y]).astype(np.float32), y


def perceptron(outputs=3):
    torch.manual_seed(0)
    # Tanh saturates, so the network alone cannot tell a far row from a usual one.
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, outputs))


def trained_by(loss):
    network, (x, y) = perceptron(), map(torch.from_numpy, blobs(600, 0))
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(150):
        optimiser.zero_grad()
        loss(network(x), y).backward()
        optimiser.step()
    return network


def assert_serves_blobs(folder):
    predictor, (x, y) = Predictor(folder), blobs(500, 2)
    found = [row["prediction"] for row in predictor.predict(x, on_ood="flag")]
    assert np.mean(found == y) > 0.97
    assert flag_rate(predictor, x) < 0.04
    assert flag_rate(predictor, x * 10) > 0.99
    return predictor


def test_the_public_loss_is_the_papers_and_is_called_like_cross_entropy():
    logits = torch.randn(6, 3, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    target = torch.tensor([[0, 1], [2, 0], [1, 1], [2, -100], [0, 0], [1, 2]])
    alpha = (nn.functional.softplus(logits) + 1).movedim(1, -1)[target >= 0]
    y, total = torch.eye(3)[target[target >= 0]], alpha.sum(1, keepdim=True)
    best = (alpha - y + 1e-8) / (total - 1)
    published = (total * total.log()).sum(1) + (alpha * (best / alpha).log()).sum(1)
    published += 2e-4 * ((1 - y) * alpha).square().sum(1)

    assert dappr_loss(logits, target).item() == pytest.approx(published.mean().item(), rel=1e-5)
    assert dappr_loss(logits, target, reduction="none").shape == target.shape
    assert dappr_loss(logits.half(), target).dtype == torch.float32


def test_one_call_trains_a_copy_of_the_network_and_writes_a_bundle(tmp_path):
    network = perceptron()

    folder = train_network(network, *blobs(900, 0), tmp_path / "blobs")

    predictor = assert_serves_blobs(folder)
    assert torch.equal(network[0].weight, perceptron()[0].weight)
    with pytest.raises(InputError, match=r"Row 0: it has the shape \(3,\)"):
        predictor.predict([[1, 2, 3]])


def test_a_network_trained_with_the_loss_keeps_its_own_evidence(tmp_path):
    network, (x, _) = trained_by(dappr_loss), blobs(5, 3)

    folder = export_network(network, *blobs(600, 0), tmp_path / "blobs", held_out=blobs(400, 1))

    predictor = assert_serves_blobs(folder)
    evidence = (nn.functional.softplus(network(torch.from_numpy(x))) + 1).sum(1).tolist()
    found = [row["uncertainty"]["evidence"] for row in predictor.predict(x)]
    assert found == pytest.approx(evidence, rel=1e-4)
    assert predictor.manifest.training.rows["train"] == 600


@pytest.mark.parametrize("form", ["module", "onnx"])
def test_a_head_is_fitted_on_a_network_trained_with_cross_entropy(tmp_path, form):
    network = trained_by(nn.functional.cross_entropy)
    if form == "onnx":
        with warnings.catch_warnings(action="ignore"):
            settings = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}, "opset_version": 20}
            arguments = network[:2], (torch.zeros(2, 4),), tmp_path / "a.onnx"
            torch.onnx.export(*arguments, dynamo=False, **settings)
        network = tmp_path / "a.onnx"

    assert_serves_blobs(fit_head(network, *blobs(600, 0), tmp_path / "b", held_out=blobs(400, 1)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y, out: train_network(perceptron(5), x, y, out), "there are 3 classes"),
        (lambda x, y, out: train_network(perceptron(), x[:, :3], y, out), r"shape \(3, 3\)"),
        (lambda x, y, out: train_network(perceptron(), x, y[1:], out), "x has 200 rows"),
        (lambda *a: fit_head(perceptron(), *a, held_out=a[:2]), "0 rows that are not also in x"),
        (lambda *a: fit_head(perceptron(), *a, held_out=None, layer="9"), "no layer '9'"),
        (lambda *a: fit_head("absent.onnx", *a, held_out=None), "Cannot read absent.onnx"),
        (
            lambda x, y, out: export_network(
                trained_by(dappr_loss), x[:99], 2 - y[:99], out, held_out=(x[99:], 2 - y[99:])
            ),
            "logits in another order",
        ),
    ],
    ids=range(7),
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, call, message):
    with pytest.raises(InputError, match=message):
        call(*blobs(200, 0), tmp_path / "model")

    assert not list(tmp_path.iterdir())


def test_the_classifier_follows_scikit_learn(tmp_path):
    x, y = load_iris(return_X_y=True)
    names = np.array(["10", "9", "a"])[y]
    model = DAPPrClassifier(penalty=1e-3)
    with pytest.raises(NotFittedError):
        model.predict(x)

    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(x[::2], names[::2])

    assert pipeline.score(x[1::2], names[1::2]) > 0.88
    np.testing.assert_allclose(pipeline.predict_proba(x).sum(axis=1), 1)
    assert (pickle.loads(pickle.dumps(pipeline)).predict(x) == pipeline.predict(x)).all()
    fitted, scaled = pipeline[-1], pipeline[0].transform(x)
    served = Predictor(fitted.save(tmp_path / "iris")).predict(scaled, on_ood="flag")
    assert [row["prediction"] for row in served] == fitted.predict(scaled).tolist()
    assert fitted.predictor_.manifest.training.chosen["lambda"] == 1e-3
    with pytest.raises(ValueError, match="X has 3 features"):
        fitted.predict(x[:, :3])


def test_the_regressor_recovers_the_noise_and_draws_from_its_distribution():
    generator = np.random.default_rng(0)
    x = generator.uniform(-2, 2, (1200, 2))
    y = 3 * x[:, 0] + generator.normal(0, 0.5, len(x))
    options = {"hidden_dim": 8, "n_environments": 4, "bootstrap_fraction": 0.5, "epochs": 20}
    model = VIDSRegressor(beta=0.3, lr=0.01, noise_variance_init=0.5, jitter=1e-5, **options)

    near = model.fit(x, y).predict_distribution(x[:200], n_samples=2000)

    assert np.abs(near.mean - 3 * x[:200, 0]).mean() < 0.15
    assert np.median(near.aleatoric_variance) == pytest.approx(0.25, rel=0.3)
    np.testing.assert_allclose(near.std**2, near.aleatoric_variance + near.epistemic_variance)
    np.testing.assert_allclose(near.samples.std(axis=0), near.std, rtol=0.1)
    far = model.predict_distribution(x[:200] + 10)
    assert far.samples is None
    assert far.epistemic_variance.min() > 10 * np.median(near.epistemic_variance)
    assert model.predictor_.manifest.training.chosen["beta"] == 0.3
    with pytest.raises(ValueError, match="n_environments must be a positive whole number"):
        VIDSRegressor(n_environments=0).fit(x, y)


def test_a_network_gets_a_frames_columns_by_name():
    x, y = blobs(300, 0)
    frame = pd.DataFrame(x, columns=list("abcd"))

    model = DAPPrClassifier(network=perceptron()).fit(frame, y)

    assert model.score(frame[list("dcba")], y) > 0.95
    with pytest.raises(ValueError, match=r"lacks the columns \['a'\]"):
        model.predict(frame[list("bcd")])


def test_a_frame_is_read_as_its_file_would_be():
    x, y = blobs(120, 0)
    columns = {" a  b ": x[:, 0], "spelt": x[:, 1].astype(str), "code": pd.Categorical(y * 7)}

    schema = DAPPrClassifier(penalty=1e-3).fit(pd.DataFrame(columns), y).predictor_.manifest.inputs

    kinds = {column.name: column.kind for column in schema.columns}
    assert kinds == {"a b": "number", "spelt": "number", "code": "category"}


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.last = nn.Embedding(9, 8), nn.Linear(8, 2)
        self.layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    def forward(self, ids):
        return self.last(self.layer(self.embed(ids.long())).mean(dim=1))


def test_a_transformer_exports_and_an_id_that_it_lacks_is_one_bad_row(tmp_path):
    ids = np.random.default_rng(0).integers(9, size=(300, 5))
    predictor = Predictor(train_network(Attention(), ids, ids[:, 0] % 2, tmp_path / "m", epochs=2))
    ids[1, 0] = 50
    np.savez(tmp_path / "in.npz", x=ids[:3])

    files = tmp_path / "in.npz", tmp_path / "out.csv"
    score_file(predictor, *files, predictor.policy(), ReadOptions(), lambda _: None)

    assert pd.read_csv(files[1])["error"].notna().tolist() == [False, True, False]
    with pytest.raises(InputError, match="cannot take a row"):
        predictor.predict(ids[1:2])
