import numpy as np
import pytest

from demur import BundleError, DeviceError, Predictor
from demur.engine import devices, session, slicing
from tests.tables import trees

without_gpu = pytest.mark.skipif(devices.has_driver(), reason="needs a machine without a GPU")


@without_gpu
def test_auto_says_which_device_it_got_and_why(classifier):
    assert classifier.device == "cpu"
    assert classifier.session.fallback_cause


@without_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_is_refused_even_when_onnx_runtime_itself_would_fall_back(workspace, monkeypatch):
    monkeypatch.setattr(devices, "prepare_cuda", lambda: None)  # as if a driver were present

    with pytest.raises(DeviceError, match="CUDA does not work here"):
        Predictor(workspace.models / "trees", device="cuda")


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_broken_graph_is_not_blamed_on_the_device(device):
    with pytest.raises(BundleError, match="cannot run the graph"):
        session.Session(b"not a graph", np.zeros((1, 1), np.float32), device)


def test_a_long_input_gives_each_row_what_it_gets_alone(classifier):
    inputs = classifier.encoder.encode_rows(trees(2 * slicing.MAX_BATCH_ROWS + 5, seed=3))
    expected = [classifier.session.run(row[None])["alpha"][0] for row in inputs]

    np.testing.assert_allclose(classifier.session.run(inputs)["alpha"], expected, rtol=1e-3)
    assert len(np.unique(expected, axis=0)) > len(inputs) / 2


def test_a_device_is_named_by_index_or_refused():
    assert [devices.cuda_index(name) for name in ("cpu", "auto", "cuda", "cuda:3")] == [
        None,
        0,
        0,
        3,
    ]
    with pytest.raises(DeviceError, match="cuda:N"):
        devices.cuda_index("gpu")
