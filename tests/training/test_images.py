import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from demur import InputError, Predictor
from demur_training import DAPPrClassifier
from demur_training.problem import Problem
from demur_training.workflows.recalibration import recalibrate
from demur_training.workflows.training import train
from tests.media import digits, disc, saved, tiny_backbone
from tests.processes import demur
from tests.tables import flag_rate, write_csv


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("hub") / "tiny-resnet")


def test_a_cnn_from_scratch_reads_digits_and_rejects_what_is_no_digit(digit_models):
    predictor, (x, y) = Predictor(digit_models / "digits"), digits()
    noise = np.random.default_rng(0).integers(256, size=(50, 8, 8), dtype=np.uint8)

    answers = predictor.predict(x[1400:], on_ood="flag")

    assert np.mean([row["prediction"] for row in answers] == y[1400:]) > 0.96
    assert type(answers[0]["prediction"]) is int
    assert flag_rate(predictor, x[1400:]) < 0.04
    assert flag_rate(predictor, 255 - x[1400:]) == flag_rate(predictor, noise) == 1
    assert flag_rate(predictor, np.zeros((1, 8, 8))) == 1


def test_the_example_is_accepted_and_is_no_training_image(digit_models):
    predictor = Predictor(digit_models / "digits")

    [pixels] = predictor.encoder.encode_rows([predictor.manifest.example])

    assert flag_rate(predictor, [pixels]) == 0
    assert not (digits()[0] == pixels[:, :, 0]).all(axis=(1, 2)).any()


def test_evaluate_and_calibrate_take_a_folder_and_know_the_training_images(digit_models, tmp_path):
    x, y = digits()
    for index in range(1400, 1600):
        (tmp_path / "fresh" / str(y[index])).mkdir(exist_ok=True, parents=True)
        Image.fromarray(x[index]).save(tmp_path / "fresh" / str(y[index]) / f"{index}.png")
    np.savez(tmp_path / "inverted.npz", x=255 - x[:30])
    np.savez(tmp_path / "old.npz", x=x[:1400])
    model = tmp_path / "digits"
    shutil.copytree(digit_models / "digits", model)

    run = demur("evaluate", model, "fresh", "--ood", "inverted.npz", cwd=tmp_path)
    renewed = Predictor(recalibrate(model, tmp_path / "fresh"))

    assert "Measured on 200 rows" in run.stdout
    assert "Caught of 30" in run.stdout
    assert len(renewed.manifest.gate.calibration) == 200
    with pytest.raises(InputError, match="was trained on"):
        recalibrate(model, tmp_path / "old.npz")


def test_a_vids_head_regresses_on_a_column_of_paths(tmp_path, backbone):
    generator = np.random.default_rng(0)
    radii = generator.uniform(8, 30, 400)
    (tmp_path / "data/shots").mkdir(parents=True)
    for index, radius in enumerate(radii[:300]):
        disc(radius, "red", generator).save(tmp_path / f"data/shots/{index}.png")
    rows = [{"file": f"shots\\{i}.png", "radius": r} for i, r in enumerate(radii[:300])]
    problem = Problem(["radius"], media="image", column="file", backbone=str(backbone))

    folder = train(write_csv(tmp_path / "data/a.csv", rows), problem, tmp_path, None)

    predictor = Predictor(folder)
    answers = predictor.predict([disc(r, "red", generator) for r in radii[300:]], on_ood="flag")
    low, high = np.array([row["interval"] for row in answers]).T
    assert np.mean((low <= radii[300:]) & (radii[300:] <= high)) > 0.75
    assert np.mean(high - low) < radii.std()
    [usual, blue] = predictor.predict([disc(20, colour, generator) for colour in ("red", "blue")])
    assert (usual["ood"]["is_ood"], blue["ood"]["is_ood"]) == (False, True)
    assert blue["uncertainty"]["epistemic"] > 3 * usual["uncertainty"]["epistemic"]
    assert predictor.manifest.training.backbone == "tiny-resnet"


def test_the_exported_backbone_gives_the_features_that_transformers_does(backbone):
    from transformers import AutoModel

    from demur.engine.session import Session
    from demur_training.media.pretrained import image_extractor

    pixels = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8)
    scaled = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25

    found = Session(image_extractor(str(backbone), "image").graph, pixels, "cpu").run(pixels)

    expected = AutoModel.from_pretrained(backbone)(scaled).pooler_output.flatten(1).detach()
    np.testing.assert_allclose(found["features"], expected, rtol=1e-3, atol=1e-4)


def test_every_corrupt_file_is_named_before_any_training(tmp_path):
    generator = np.random.default_rng(0)
    for index in range(60):
        (folder := tmp_path / "pets" / "ab"[index % 2]).mkdir(exist_ok=True, parents=True)
        (folder / f"{index}.jpg").write_bytes(saved(disc(20, "red", generator), "JPEG"))
    (tmp_path / "pets/a/empty.jpg").touch()
    (tmp_path / "pets/b/cut.jpg").write_bytes((folder / "1.jpg").read_bytes()[:900])

    run = demur("train", "pets", cwd=tmp_path)

    assert (run.returncode, (tmp_path / "models").exists()) == (1, False)
    assert "2 of 62 images cannot be used" in run.stderr
    assert all(name in run.stderr for name in ("pets/a/empty.jpg", "pets/b/cut.jpg"))


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (Problem([]), "with --target COL"),
        (Problem(["y"], backbone="a/b"), "--backbone is for images and texts"),
        (Problem(["y"], media="text", column="y"), "name 'y' twice"),
        (Problem(["y"], media="text", column="n"), "holds numbers"),
        (Problem(["y"], media="image", column="t"), "t0 cannot be read: No such file"),
    ],
    ids=range(5),
)
def test_options_that_do_not_suit_the_data_are_refused(tmp_path, problem, message):
    data = write_csv(tmp_path / "a.csv", [{"t": f"t{i}", "n": i, "y": i % 2} for i in range(60)])

    with pytest.raises(InputError, match=message):
        train(data, problem, tmp_path, None)


def test_showing_a_rare_class_more_often_does_not_make_it_seem_likelier():
    generator = np.random.default_rng(0)
    noise = generator.integers(256, size=(1500, 6, 6), dtype=np.uint8)

    model = DAPPrClassifier().fit(noise[:1200], np.arange(1200) % 17 == 0)

    assert model.predict_proba(noise[1200:])[:, 1].mean() == pytest.approx(1 / 17, abs=0.03)
    assert model.predict(noise[1200:]).mean() < 0.02
