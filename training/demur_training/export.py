"""Export a graph to ONNX, and refuse it unless ONNX Runtime agrees with torch."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from demur.engine.session import Session
from demur.engine.slicing import MAX_BATCH_ROWS
from demur.errors import TrainingError

_OPSET = 18  # Later ones have gaps in the CUDA kernels.
_TOLERANCE = 2e-3


def export(graph: nn.Module, probe: Tensor, *, heavy: bool = False) -> bytes:
    """Return the serialised graph. `probe` holds encoded rows to trace and to check with.

    A `heavy` graph is checked on those rows alone, and not on a full batch.
    """
    graph, probe = graph.cpu().eval(), probe.cpu()
    if not heavy:
        probe = probe[torch.arange(MAX_BATCH_ROWS) % len(probe)]
    axes = {0: "rows", 1: "tokens"} if probe.dtype == torch.int32 else {0: "rows"}
    names = list(graph(probe[:2]))
    file = io.BytesIO()
    # The tracing exporter is deprecated, but takes half a second where torch.export takes seven,
    # and records no paths of this machine. pyproject.toml keeps to releases that have it.
    with warnings.catch_warnings(action="ignore"), _naming_the_cause():
        torch.onnx.export(
            graph,
            (probe[:2] if heavy else probe[:5],),
            file,  # type: ignore[arg-type]
            input_names=["inputs"],
            output_names=names,
            dynamic_axes={name: {0: "rows"} for name in names} | {"inputs": axes},
            opset_version=_OPSET,
            dynamo=False,
        )
    check_agreement(graph, file.getvalue(), probe)
    return file.getvalue()


@contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise TrainingError(f"torch cannot export the network to ONNX: {cause}") from error


def check_agreement(graph: nn.Module, content: bytes, probe: Tensor) -> None:
    session = Session(content, probe[:1].numpy(), "cpu")
    expected = graph(probe)
    for rows in sorted({1, 2, min(7, len(probe)), len(probe)}):
        for name, found in session.run(probe[:rows].numpy()).items():
            wanted = expected[name][:rows].numpy()
            agree = np.isclose(found, wanted, _TOLERANCE, _TOLERANCE).reshape(rows, -1).all(axis=1)
            # Two reference points can tie for nearest, and then either is right.
            if found.shape != wanted.shape or (~agree).sum() > rows // 100:
                raise TrainingError(
                    f"ONNX Runtime and torch disagree on `{name}` in a batch of {rows}, by up to "
                    f"{np.abs(found - wanted).max():.3g}, so nothing was written. A network of "
                    "your own must not branch on its input's values or length. Otherwise install "
                    "the versions in demur's constraints.txt, and report this."
                )
