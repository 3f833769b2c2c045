"""From a prepared dataset to a calibrated bundle: fit, export, scale, calibrate."""

from importlib.metadata import version

import numpy as np
from rich.progress import Progress
from torch import nn

from demur.arrays import Floats, Outputs
from demur.bundle.reader import Bundle
from demur.engine.session import Session
from demur.schema.manifest import Classifier, Manifest, Provenance, Regressor, Target
from demur.scoring.strangeness import StrangenessScorer
from demur_training.calibration import calibrated
from demur_training.drift_reference import drift_reference
from demur_training.examples import Examples
from demur_training.export import export
from demur_training.gate import fit_gate
from demur_training.job import Job, TableJob, job_rows, reproducible, training_device
from demur_training.media.example import example_value
from demur_training.media.features import FeatureDataset
from demur_training.media.graphs import fit_feature_graph
from demur_training.overlap import fingerprint
from demur_training.problem import Problem
from demur_training.recipe import DEFAULT, Recipe
from demur_training.scales import fit_growth, fit_noise, fit_temperature
from demur_training.tables.dataset import Dataset
from demur_training.tables.example import example_row
from demur_training.tables.graphs import fit_table_graph


def train_bundle(
    dataset: Dataset | FeatureDataset,
    problem: Problem,
    recipe: Recipe = DEFAULT,
    progress: Progress | None = None,
) -> Bundle:
    """The graph takes `dataset.inputs`. If those are features, it still lacks their extractor."""
    split, inputs, cells = dataset.split, dataset.inputs, dataset.cells
    job = Job(*job_rows(dataset, inputs.__getitem__), recipe, progress or Progress(disable=True))
    module: nn.Module
    with reproducible(problem.seed):
        if isinstance(dataset, Dataset):
            module, chosen = fit_table_graph(TableJob(**vars(job), schema=dataset.schema), dataset)
        else:
            module, chosen = fit_feature_graph(job, dataset)
        for _ in job.steps(1, "Export"):
            graph = export(module, job.validation.inputs)

    session = Session(graph, inputs[:1], "cpu")
    head = _head(dataset, problem, recipe, session.run(inputs[split.validation]))
    gate = fit_gate(dataset, session.run, recipe.distances)
    strangeness = StrangenessScorer(gate, dataset.schema)

    def score(cells: Floats, inputs: Floats) -> Floats:
        return strangeness(cells, session.run(inputs))

    if isinstance(dataset, Dataset):
        example, backbone = example_row(dataset, lambda rows: score(rows, rows)), None
    else:
        example, backbone = example_value(dataset, score), dataset.extractor.name
    manifest = Manifest(
        inputs=dataset.schema,
        head=head,
        gate=gate,
        example=example,
        drift=drift_reference(dataset.schema, cells),
        training=Provenance(
            demur_version=version("demur"),
            seed=problem.seed,
            plain=recipe.plain,
            device=training_device(),
            rows=split.sizes,
            chosen=chosen,
            fingerprint=fingerprint(cells, np.r_[split.train, split.validation]),
            time_column=dataset.time,
            group_column=problem.group,
            ood_labels=problem.ood_labels,
            notes=dataset.notes,
            backbone=backbone,
        ),
    )
    rows = split.calibration
    manifest = calibrated(manifest, cells[rows], session.run(inputs[rows]), dataset.truth[rows])
    return Bundle(manifest, graph)


def _head(
    dataset: Examples, problem: Problem, recipe: Recipe, outputs: Outputs
) -> Classifier | Regressor:
    """Describe the head, with the scales that suit its `outputs` on the validation rows."""
    truth = dataset.truth[dataset.split.validation]
    if dataset.labels:
        temperature, floor = (1, 1) if recipe.plain else fit_temperature(outputs["alpha"], truth)
        return Classifier(
            target=problem.targets[0],
            labels=dataset.labels,
            temperature=temperature,
            floor=floor,
            damped=not recipe.plain,
        )
    targets = _targets(dataset, problem)
    if not recipe.plain:
        targets = [fit_noise(target, i, outputs, truth) for i, target in enumerate(targets)]
    growth = fit_growth(outputs["remoteness"]) if "remoteness" in outputs else None
    return Regressor(targets=targets, growth=growth, damped=not recipe.plain)


def _targets(dataset: Examples, problem: Problem) -> list[Target]:
    return [
        Target(name=name, centre=centre, scale=scale, non_negative=bool(lowest >= 0))
        for name, centre, scale, lowest in zip(
            problem.targets, *dataset.target_scales, dataset.truth.min(axis=0), strict=True
        )
    ]
