"""`demur evaluate`: measure a bundle on a labelled file."""

from itertools import count
from pathlib import Path

from demur.bundle.reader import find_bundle
from demur.errors import DemurError, InputError
from demur.inputs.files.chunks import ReadOptions
from demur.inputs.files.reading import AS_IT_IS, read_data_for
from demur.predictor import Predictor
from demur_training import summary
from demur_training.overlap import overlaps
from demur_training.quality import evaluate, summarise
from demur_training.report.page import render_report


def evaluate_file(
    bundle: Path, data: Path, ood: Path | None, report: Path | None, options: ReadOptions = AS_IT_IS
) -> None:
    folder = find_bundle(bundle).resolve()
    name = folder.parent.name
    if report is None:
        paths = (Path(f"{name}-evaluation{f'-{n}' if n > 1 else ''}.html") for n in count(1))
        report = next(path for path in paths if not path.exists())
    elif report.suffix.lower() not in (".html", ".htm") or folder in report.resolve().parents:
        raise InputError(f"--report must name an .html file outside the bundle, not {report}.")
    predictor = Predictor(folder)
    table = read_data_for(predictor.manifest, data, options)
    evaluation = evaluate(
        predictor, table, read_data_for(predictor.manifest, ood, options) if ood else None
    )
    was_fitted = overlaps(predictor.manifest.training.fingerprint, evaluation.decision.cells)
    quality = summarise(evaluation, "training" if was_fitted else "evaluation")
    summary.print_quality(evaluation, quality)
    try:
        report.write_text(render_report(name, predictor.manifest, quality, evaluation), "utf-8")
    except OSError as error:
        raise DemurError(f"Cannot write {report}: {error.strerror}.") from None
    summary.say(f"Wrote {report}")
