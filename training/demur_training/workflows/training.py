"""`demur train`: read, fit, judge on held-out rows, and write a new version."""

from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from demur.arrays import Measured
from demur.bundle.reader import Bundle
from demur.engine.session import Session
from demur.errors import DemurError, InputError, show
from demur.inputs.files.chunks import ReadOptions
from demur.inputs.files.reading import AS_IT_IS, read_data
from demur.inputs.table import Table
from demur.predictor import Predictor
from demur.schema.manifest import Manifest, Quality
from demur_training import summary
from demur_training.examples import Examples
from demur_training.media.examples import MediaExamples, prepare_media
from demur_training.problem import Problem, suited_to
from demur_training.quality import Evaluation, evaluate, summarise
from demur_training.recipe import DEFAULT, PLAIN, Recipe
from demur_training.service_status import find_serving_version, get_service_status
from demur_training.tables.dataset import Dataset, prepare
from demur_training.targets import array_task
from demur_training.workflows.publishing import (
    amended,
    knowing_categories,
    model_folder,
    model_name,
    publish,
)


def train(
    data: Path,
    problem: Problem,
    out: Path,
    name: str | None,
    options: ReadOptions = AS_IT_IS,
    *,
    plain: bool = False,
) -> Path:
    """Return the folder of the new version."""
    folder = model_folder(out / model_name(name, data))
    problem = suited_to(data, replace(problem, missing=list(options.na)))
    source = read_data(data, problem.column, problem.targets, options)
    if data.suffix.lower() == ".npz" and problem.task is None:
        problem = replace(problem, task=array_task(source, problem.targets))
    return train_on(source, problem, folder, PLAIN if plain else DEFAULT)


def train_on(source: Table, problem: Problem, folder: Path, recipe: Recipe = DEFAULT) -> Path:
    dataset = prepare_any(source, problem)
    summary.print_plan(dataset, problem)
    with summary.progress_bars() as progress:
        bundle, evaluation = fit_and_judge(dataset, problem, progress, recipe)
    previous = _previous_quality(folder, dataset, evaluation)
    written = publish(folder, bundle, evaluation)
    summary.print_quality(evaluation, bundle.manifest.quality, previous)
    summary.print_next_steps(written, bundle.manifest, dataset, get_service_status(written))
    return written


def prepare_any(source: Table, problem: Problem) -> Dataset | MediaExamples:
    return prepare_media(source, problem) if problem.media else prepare(source, problem)


def fit_and_judge(
    prepared: Dataset | MediaExamples,
    problem: Problem,
    progress: Progress,
    recipe: Recipe = DEFAULT,
) -> tuple[Bundle, Evaluation]:
    # torch takes seconds to import, so mistakes in the data are reported before it is.
    from demur_training.media.features import FeatureDataset, extract_features
    from demur_training.media.graphs import with_extractor
    from demur_training.pipeline import train_bundle

    dataset: Dataset | FeatureDataset
    if isinstance(prepared, Dataset):
        dataset = prepared
    else:
        dataset = extract_features(prepared, problem, recipe, progress)
    bundle = train_bundle(dataset, problem, recipe, progress)
    rows = dataset.held_out
    inputs = dataset.inputs[rows]
    measured = Measured(dataset.cells[rows], Session(bundle.graph, inputs[:1], "cpu").run(inputs))
    if isinstance(dataset, FeatureDataset):
        bundle = with_extractor(bundle, dataset)
    predictor = Predictor(bundle, device="cpu")
    evaluation = evaluate(predictor, dataset.table.take(rows), dataset.outliers, measured)
    source = "backtest" if len(dataset.split.backtest) else "calibration"
    bundle = amended(bundle, quality=summarise(evaluation, source))
    # Only now, so that the backtest met its new categories as production would have.
    return knowing_categories(bundle, dataset.table), evaluation


def _previous_quality(
    folder: Path, dataset: Examples, new: Evaluation
) -> tuple[str, Quality] | None:
    """Judge the version that the new one replaces, on the new one's held-out rows."""
    if not (previous := find_serving_version(folder)):
        return None
    try:
        predictor = Predictor(previous, device="cpu")
        old, head = predictor.manifest, new.manifest.head
        if (old.head.task, old.head.target_names) != (head.task, head.target_names):
            raise InputError(f"It predicts {show(old.head.target_names)} by {old.head.task}.")
        if old.inputs.kind != new.manifest.inputs.kind:
            raise InputError(f"It is a {old.inputs.kind} model.")
        quality = summarise(evaluate(predictor, dataset.table.take(dataset.held_out)), "evaluation")
    except DemurError as error:
        summary.say(f"Version {previous.name} cannot be compared with the new one. {error}")
        return None
    split_alike = ("seed", "time_column", "group_column")
    hashed_alike = dataset.time or _excluded(old) == _excluded(new.manifest)
    if not hashed_alike or any(
        getattr(old.training, key) != getattr(new.manifest.training, key) for key in split_alike
    ):
        summary.say(
            f"Version {previous.name} was split differently, so it may have trained on the rows "
            "below, which would flatter it."
        )
    return previous.name, quality


def _excluded(manifest: Manifest) -> list[str]:
    return manifest.inputs.excluded if manifest.inputs.kind == "table" else []
