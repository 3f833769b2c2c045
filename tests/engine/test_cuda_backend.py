"""The CUDA backend, on a GPU if there is one, and otherwise on the CPU provider."""

import gc
import json
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from demur import DeviceError, Predictor
from demur.engine import cpu_backend, cuda_backend, devices
from demur.engine.binding import ShapeBinding
from tests.processes import eventually

BUNDLES = Path(__file__).parents[1] / "bundle/format_2"
NAMES = ["trees", "machines", "digits", "topics", "tensors"]
requires_gpu = pytest.mark.skipif(not devices.has_driver(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def cuda_provider(monkeypatch):
    """Without a GPU, the CPU provider and host memory stand in for CUDA's."""
    if not devices.has_driver():
        monkeypatch.setattr(devices, "prepare_cuda", lambda: None)
        monkeypatch.setattr(devices, "CUDA_MEMORY", "cpu")
        monkeypatch.setattr(cuda_backend, "_MAX_TOKENS", 2048)
        monkeypatch.setattr(cuda_backend, "_MAX_VALUES", 2**13)
        monkeypatch.setattr(
            devices,
            "open_cuda_session",
            lambda graph, *_, **__: devices.open_session(graph, devices.CPU, {}, 1),
        )


def intercept_runs(monkeypatch, intercept):
    """Have `intercept(run, binding, capture)` make each run of the CUDA sessions."""
    open_session = devices.open_cuda_session

    def open_intercepted_session(graph, index, *, capture):
        session = open_session(graph, index, capture=capture)
        run = session.run_with_iobinding
        session.run_with_iobinding = lambda binding, options: intercept(
            lambda: run(binding, options), binding, capture
        )
        return session

    monkeypatch.setattr(devices, "open_cuda_session", open_intercepted_session)


def load_predictor(name, device="cuda"):
    return Predictor(BUNDLES / name, device=device, cuda_graphs=True)


def read_inputs(name, predictor, row_count):
    rows = json.loads((BUNDLES / f"{name}.json").read_text())["inputs"]
    indices = np.random.default_rng(0).integers(len(rows), size=row_count)
    return predictor.encoder.encode_rows(rows)[indices]


def assert_matches_cpu(name, predictor, parts=(slice(None),), row_count=20):
    inputs = read_inputs(name, predictor, row_count)
    expected = Predictor(BUNDLES / name, device="cpu").session.run(inputs)
    # All runs come first, so that an output which aliases a buffer would show.
    for part, outputs in [(part, predictor.session.run(inputs[part])) for part in parts]:
        assert outputs.keys() == expected.keys()
        for output_name, actual in outputs.items():
            tolerance = 1e-3 * np.median(np.abs(expected[output_name])) + 1e-6
            np.testing.assert_allclose(actual, expected[output_name][part], 2e-3, tolerance)


@pytest.mark.parametrize("name", NAMES)
def test_padded_and_sliced_batches_match_the_cpu(name):
    predictor = load_predictor(name)

    # From long to short, so that what a batch leaves in a buffer would show in the next.
    parts = [slice(None), slice(9), slice(1, 10), slice(3, 6), slice(1, 2), slice(5, 6)]
    assert_matches_cpu(name, predictor, parts, 2100)
    assert (predictor.device, predictor.session.capture_failure) == ("cuda", None)


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_that_replays_stale_outputs_is_replaced_by_plain_runs(name, monkeypatch):
    captured = weakref.WeakSet()

    def replay_first_run(run, binding, capture):
        if not (capture and binding in captured):
            captured.add(binding)
            run()

    intercept_runs(monkeypatch, replay_first_run)

    predictor = load_predictor(name)

    assert "differs from the CPU's" in predictor.session.capture_failure
    assert_matches_cpu(name, predictor)


def test_a_device_with_wrong_outputs_is_never_used(monkeypatch):
    intercept_runs(monkeypatch, lambda *_: None)

    predictor = load_predictor("trees", "auto")

    assert predictor.device == "cpu"
    assert "differs from the CPU's" in predictor.session.fallback_cause
    with pytest.raises(DeviceError, match="differs from the CPU's"):
        load_predictor("trees")


def test_a_wrong_output_is_detected_however_small_its_values(monkeypatch):
    run = ShapeBinding.run

    def run_without_variance(binding, tensor):
        outputs = run(binding, tensor)
        return outputs | {"variance": 0 * outputs["variance"]}

    monkeypatch.setattr(ShapeBinding, "run", run_without_variance)

    with pytest.raises(DeviceError, match="'variance' differs"):
        load_predictor("machines")


def test_auto_sends_each_batch_to_the_faster_device(monkeypatch):
    device_runs, run_on_cpu = [], cpu_backend.CpuBackend.run

    def run_slowly_above_four_rows(backend, inputs):
        time.sleep(0.1 * (len(inputs) > 4))
        return run_on_cpu(backend, inputs)

    intercept_runs(monkeypatch, lambda run, *_: device_runs.append((time.sleep(0.02), run())))
    monkeypatch.setattr(cpu_backend.CpuBackend, "run", run_slowly_above_four_rows)
    predictor = load_predictor("machines", "auto")
    inputs = read_inputs("machines", predictor, 5)
    device_runs.clear()

    predictor.session.run(inputs[:4])
    assert len(device_runs) == 0
    predictor.session.run(inputs)
    assert len(device_runs) == 1


def test_concurrent_callers_and_loads_share_one_device_thread(monkeypatch):
    thread_ids = set()
    intercept_runs(monkeypatch, lambda run, *_: thread_ids.add(threading.get_ident()) or run())
    predictor = load_predictor("trees")
    parts = [slice(start, start + 3) for start in range(17)] * 5

    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(assert_matches_cpu, "trees", predictor, parts) for _ in range(3)]
        assert_matches_cpu("digits", load_predictor("digits"))
        for future in futures:
            future.result()

    assert len(thread_ids) == 1


def test_a_failed_load_and_a_dropped_model_free_their_sessions_without_the_collector(monkeypatch):
    sessions, open_session, run = weakref.WeakSet(), devices.open_cuda_session, ShapeBinding.run

    def open_tracked_session(*arguments, **options):
        sessions.add(session := open_session(*arguments, **options))
        return session

    def fail_once(*_):
        monkeypatch.setattr(ShapeBinding, "run", run)
        raise RuntimeError("out of memory")

    monkeypatch.setattr(devices, "open_cuda_session", open_tracked_session)
    monkeypatch.setattr(ShapeBinding, "run", fail_once)
    gc.disable()
    try:
        predictor = load_predictor("machines")
        assert predictor.session.capture_failure == "out of memory"
        eventually(lambda: len(sessions) == 1, 5)

        del predictor

        eventually(lambda: not sessions, 5)
    finally:
        gc.enable()


@requires_gpu
@pytest.mark.parametrize("name", NAMES)
def test_no_arithmetic_is_left_on_the_cpu(name):
    node_counts = load_predictor(name).session.node_counts

    heavy_operators = {"MatMul", "FusedMatMul", "Gemm", "Conv", "TopK", "Softmax", "ReduceSum"}
    assert heavy_operators & node_counts[devices.CUDA].keys()
    assert not heavy_operators & node_counts.get(devices.CPU, {}).keys()
