"""Get the network that suits the rows, freeze it, and run every row through it once."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix
from torch import Tensor, nn

from demur.arrays import Array, Floats, Ints
from demur.engine.session import Session
from demur.errors import InputError, TrainingError, show
from demur.inputs.choice import encoder_for
from demur.schema.media import ImageSchema, MediaSchema, TensorSchema
from demur_training.examples import Examples
from demur_training.job import Job, job_rows, reproducible
from demur_training.media import pretrained
from demur_training.media.examples import MediaExamples, with_oddities_of
from demur_training.media.extractor import Extractor
from demur_training.media.network_training import Loss, train_module
from demur_training.media.own_network import (
    Tapped,
    onnx_extractor,
    require_it_runs,
    torch_extractor,
    with_input_view,
)
from demur_training.media.small_cnn import LONGEST_SIDE, SmallCnn
from demur_training.problem import OwnNetwork, Problem
from demur_training.recipe import Recipe

FROM_SCRATCH = "none"
_PROBE_ROWS = 3
_WRONG_ORDER = 0.05


@dataclass(frozen=True)
class FeatureDataset(Examples):
    extractor: Extractor
    session: Session
    inputs: Floats
    """What the extractor gave for each row, which is what a head takes."""
    cells: Floats

    @property
    def schema(self) -> MediaSchema:
        return self.extractor.schema


def extract_features(
    examples: MediaExamples,
    problem: Problem,
    recipe: Recipe,
    progress: Progress,
    loss: Loss | None = None,
) -> FeatureDataset:
    """`loss` replaces DAPPr's in a network that is trained here, for comparisons."""
    with reproducible(problem.seed):
        extractor = _extractor(examples, problem, recipe, progress, loss)
    encoder = encoder_for(extractor.schema, extractor.tokenizer)
    table = examples.table
    session = Session(
        extractor.graph, encoder.encode_table(table.take(np.arange(1))), is_large=True
    )
    inputs = np.empty((len(table), sum(extractor.widths.values())), np.float32)
    cells: list[Floats] = []
    task, done = progress.add_task("Features", total=len(table)), 0
    for chunk in encoder.encode_chunks(table):
        inputs[done : done + len(chunk)] = session.run(chunk)["features"]
        cells.append(encoder.cells(chunk))
        progress.update(task, completed=(done := done + len(chunk)))
    if (broken := np.flatnonzero(~np.isfinite(inputs.sum(axis=1)))).size:
        problem_ = "the network gives NaN or infinity for this row, so nothing was written."
        raise TrainingError(str(table.cell_error(problem.column, int(broken[0]), problem_)))
    if isinstance(problem.backbone, OwnNetwork) and problem.backbone.use == "logits":
        _require_sorted_logits(inputs[:, extractor.views["logits"]], examples)
    common = {name: getattr(examples, name) for name in Examples.__dataclass_fields__}
    all_cells = np.concatenate(cells)
    extractor = replace(extractor, schema=with_oddities_of(extractor.schema, all_cells))
    return FeatureDataset(
        **common, extractor=extractor, session=session, inputs=inputs, cells=all_cells
    )


def _require_sorted_logits(logits: Floats, examples: Examples) -> None:
    """Refuse a network that would be right far more often with its classes in another order."""
    counts = confusion_matrix(examples.truth, logits.argmax(axis=1))
    best = counts[linear_sum_assignment(counts, maximize=True)].sum() / len(logits)
    if (found := counts.trace() / len(logits)) < best - _WRONG_ORDER:
        raise InputError(
            f"The network is right on {found:.0%} of rows, and would be on {best:.0%} with its "
            f"logits in another order. They must be in the order {show(examples.labels)}. Pass the "
            "class indices as y, or call fit_head."
        )


def _extractor(
    examples: MediaExamples, problem: Problem, recipe: Recipe, progress: Progress, loss: Loss | None
) -> Extractor:
    backbone, shape = problem.backbone, examples.shape
    if problem.media == "text":
        assert not isinstance(backbone, OwnNetwork)
        texts = examples.table.column(problem.column)[examples.split.train]
        name = backbone or pretrained.DEFAULT_FOR_TEXT
        return pretrained.text_extractor(name, problem.column, texts)
    if not isinstance(backbone, OwnNetwork):
        if backbone != FROM_SCRATCH and (backbone or max(shape[:2]) > LONGEST_SIDE):
            name = backbone or pretrained.DEFAULT_FOR_PHOTOS
            return pretrained.image_extractor(name, problem.column)
        shrink = min(1, LONGEST_SIDE / max(shape[:2]))
        shape = (*(max(1, round(side * shrink)) for side in shape[:2]), shape[2])
        backbone = None

    schema: MediaSchema = TensorSchema(shape=shape)
    if problem.media == "image":
        sizes = dict(zip(("height", "width", "channels"), shape, strict=True))
        schema = ImageSchema.model_validate(sizes | {"column": problem.column})

    def encoded(rows: Ints) -> Array:
        return encoder_for(schema).encode_table(examples.table.take(rows))

    probe = torch.from_numpy(encoded(np.arange(_PROBE_ROWS)))
    if backbone and isinstance(backbone.module, Path):
        return with_input_view(
            onnx_extractor(backbone.module, backbone.layer, schema, probe), probe
        )

    outputs = len(examples.labels or problem.targets)
    module = _module(backbone, probe, outputs)
    if trains := (not backbone or backbone.use == "train"):
        if backbone:  # If it cannot be exported, say so before it is trained.
            torch_extractor("", schema, Tapped(copy.deepcopy(module), logits=False), probe)
        job = Job(*job_rows(examples, encoded), recipe, progress)
        # Moving an image could change a quantity, and a user's network may not take pictures.
        augments = bool(examples.labels) and not backbone and not recipe.plain
        epochs = backbone.epochs if backbone else None
        train_module(job, module, outputs, epochs=epochs, augments=augments, loss=loss)
    keeps_logits = bool(examples.labels) and (not backbone or backbone.use != "features")
    if backbone:
        tapped = Tapped(module, logits=keeps_logits, layer=backbone.layer)
    else:
        tapped = Tapped(module, logits=keeps_logits, inner=("early", "late"))
    extractor = torch_extractor("own network" if backbone else "small CNN", schema, tapped, probe)
    extractor = with_input_view(extractor, probe)
    if (found := extractor.widths.get("logits", outputs)) != outputs:
        raise InputError(f"The network gives {found} logits, and y has {outputs} classes.")
    return replace(extractor, exponential=trains and recipe.exponential_evidence)


def _module(own: OwnNetwork | None, probe: Tensor, outputs: int) -> nn.Module:
    if not own:
        return SmallCnn(tuple(probe.shape[1:]), outputs)
    assert isinstance(own.module, nn.Module)
    # The caller's module stays as it is, on its own device.
    module = copy.deepcopy(own.module).cpu().float()
    require_it_runs(module, probe)
    return module
