"""The report's plots, each as a data URL."""

import base64
import io
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter
from scipy.special import ndtr

from demur.arrays import Floats
from demur.scoring.classification import ClassAnswer
from demur.scoring.conformal import rank
from demur_training.quality import Evaluation, reliability

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "demur",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    title: str
    caption: str
    url: str


def draw_plots(evaluation: Evaluation) -> list[Plot]:
    names = evaluation.manifest.head.target_names
    plots = []
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        for target, name in enumerate(names):
            for title, draw in _PLOTS.items():
                figure = Figure(figsize=(4.8, 3.3))
                figure.subplots_adjust(left=0.19, right=0.96, bottom=0.16, top=0.96)
                caption = draw(figure.subplots(), evaluation, target)
                file = io.BytesIO()
                figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
                url = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
                plots.append(Plot(f"{title}: {name}" if len(names) > 1 else title, caption, url))
    return plots


def _reliability(axes: Axes, evaluation: Evaluation, target: int) -> str:
    answer, head = evaluation.decision.answer, evaluation.manifest.head
    axes.plot([0, 1], [0, 1], ":", color="grey")
    if isinstance(answer, ClassAnswer):
        counts, confidence, accuracy = reliability(evaluation)
        axes.scatter(confidence, accuracy, s=10 + 200 * np.sqrt(counts / counts.sum()), alpha=0.7)
        axes.set(xlabel="Probability of the predicted class", ylabel="Share that is right")
        return "On the diagonal, probabilities mean what they say. Larger dots hold more rows."
    assert head.task == "regression"
    calibration = np.array(head.targets[target].calibration)
    asked = [c for c in np.arange(0.05, 1, 0.05) if rank(len(calibration), c) <= len(calibration)]
    variance = (answer.aleatoric + answer.epistemic)[:, target]
    scores = np.sqrt(evaluation.errors[:, target] / variance)
    covered = [np.mean(scores <= calibration[rank(len(calibration), c) - 1]) for c in asked]
    axes.plot(asked, covered, "o-", markersize=3, label="Intervals")
    gaussian = 2 * ndtr(scores) - 1
    axes.plot(
        asked, [np.mean(gaussian <= c) for c in asked], label="A Gaussian of the total variance"
    )
    axes.set(xlabel="Coverage asked for", ylabel="Share covered")
    axes.legend()
    return "On the diagonal, intervals and variances mean what they say."


def _error_against_rejection(axes: Axes, evaluation: Evaluation, target: int) -> str:
    decision = evaluation.decision
    answer = decision.answer
    is_classifier = isinstance(answer, ClassAnswer)
    rejected = np.linspace(0, 0.8, 41)
    kept = np.maximum(np.round((1 - rejected) * len(decision.score)).astype(int), 1)
    for name, doubt in (
        ("OOD score", decision.score),
        ("Epistemic", answer.epistemic[:, target]),
        ("Aleatoric", answer.aleatoric[:, target]),
    ):
        error = evaluation.errors[np.argsort(doubt), target].cumsum()[kept - 1] / kept
        axes.plot(rejected, error if is_classifier else np.sqrt(error), label=name)
    axes.set(xlabel="Share rejected", ylabel="Error rate" if is_classifier else "RMSE", ylim=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if is_classifier:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return "The error of the rows that are left when those with the most doubt are rejected first."


def _histogram(axes: Axes, evaluation: Evaluation, target: int, kind: str) -> None:
    groups = {"Normal rows": evaluation.decision, "OOD rows": evaluation.outliers}
    values: dict[str, Floats] = {
        name: getattr(decision.answer, kind)[:, target].clip(1e-30)
        for name, decision in groups.items()
        if decision
    }
    low, high = np.quantile(np.concatenate(list(values.values())), [0.002, 0.998])
    edges = np.geomspace(low / 1.1, high * 1.1, 31)
    for name, own in values.items():
        shares = np.histogram(own.clip(low, high), edges)[0] / len(own)
        axes.stairs(shares, edges, fill=True, alpha=0.6, label=name)
    axes.set(xscale="log", xlabel=f"{kind.capitalize()} uncertainty", ylabel="Share of rows")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter() if high > 10 * low else "{x:g}")
    if evaluation.outliers:
        axes.legend()


def _aleatoric(axes: Axes, evaluation: Evaluation, target: int) -> str:
    _histogram(axes, evaluation, target, "aleatoric")
    return "Noise in the outcome. More rows will not lower it; better columns may."


def _epistemic(axes: Axes, evaluation: Evaluation, target: int) -> str:
    _histogram(axes, evaluation, target, "epistemic")
    return "Lack of knowledge. It falls as rows are added, and rises away from the data."


_PLOTS = {
    "Reliability": _reliability,
    "Error against share rejected": _error_against_rejection,
    "Aleatoric uncertainty": _aleatoric,
    "Epistemic uncertainty": _epistemic,
}
