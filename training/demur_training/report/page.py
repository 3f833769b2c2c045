"""Fill the report's template."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.schema.manifest import Manifest, Quality
from demur.scoring.classification import ClassAnswer
from demur_training import findings
from demur_training.quality import Evaluation, Group, category_groups, class_groups
from demur_training.report.plots import draw_plots

_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_CATEGORIES = 200


def render_report(
    name: str, manifest: Manifest, quality: Quality, evaluation: Evaluation | None
) -> str:
    """Without an evaluation, the page holds only what the manifest records."""
    sections: dict[str, Any] = dict.fromkeys(
        ("warnings", "plots", "levels", "thresholds", "classes", "categories"), ()
    )
    if evaluation:
        largest = sorted(category_groups(evaluation), key=lambda group: -group.rows)
        sections = {
            "warnings": findings.warnings(evaluation, quality),
            "plots": draw_plots(evaluation),
            "levels": findings.by_level(evaluation),
            "thresholds": _by_threshold(evaluation),
            "classes": _by_group(class_groups(evaluation)),
            "categories": _by_group(sorted(largest[:_MOST_CATEGORIES], key=lambda g: g.name)),
        }
    environment = Environment(
        loader=PackageLoader("demur_training.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
    )
    return environment.get_template("template.html").render(
        name=name,
        manifest=manifest,
        source=findings.source(quality),
        figures=findings.figures(quality),
        limits=findings.limits(manifest),
        **sections,
    )


def _by_threshold(evaluation: Evaluation) -> list[dict[str, str]]:
    answer = evaluation.decision.answer
    if not isinstance(answer, ClassAnswer) or answer.probabilities.shape[1] != 2:
        return []
    actual = evaluation.truth == 1

    def share(values: Any) -> str:
        return f"{values.mean():.1%}" if len(values) else "–"

    return [
        {
            "threshold": f"{threshold:g}",
            "Predicted positive": share(predicted := answer.probabilities[:, 1] >= threshold),
            "Precision": share(actual[predicted]),
            "Recall": share(predicted[actual]),
            "False positive rate": share(predicted[~actual]),
            "Accuracy": share(predicted == actual),
        }
        for threshold in _THRESHOLDS
    ]


def _by_group(groups: list[Group]) -> list[dict[str, str]]:
    return [
        {"Group": group.name, "Rows": f"{group.rows:,}", "Coverage": f"{group.coverage:.1%}"}
        | {
            f"Flagged at {level:g}": f"{flagged / group.rows:.1%}"
            for level, flagged in group.flagged.items()
            if level >= 0.01
        }
        for group in groups
    ]
