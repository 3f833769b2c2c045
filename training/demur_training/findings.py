"""An evaluation in words and figures, as the terminal and the report both give it."""

import math

from scipy.special import betaincinv

from demur.schema.manifest import Manifest, Quality
from demur.schema.options import Policy
from demur_training.quality import Evaluation, overflagged

_MOST_GROUPS = 12
_FAR_THRESHOLD = 15
_NAMES = {
    "accuracy": ("Accuracy", ".1%"),
    "log_loss": ("Log loss", ".3f"),
    "calibration_error": ("Calibration error", ".3f"),
    "coverage": ("Coverage", ".1%"),
    "set_size": ("Mean set size", ".2f"),
    "rmse": ("RMSE", None),
    "r2": ("R²", ".3f"),
    "interval_width": ("Mean interval width", None),
}
_SOURCES = {
    "calibration": "calibration rows. No weight was fitted on them, but they set the thresholds, "
    "so their coverage and flag rate are right by construction",
    "backtest": "backtest rows: the latest ones, which neither training nor calibration saw",
    "training": "rows. The model was trained on some of them, so these figures flatter",
    "evaluation": "rows",
}


def number(value: float) -> str:
    """Spell a quantity of any size to four digits."""
    return f"{float(f'{value:.4g}'):,.12g}"


def source(quality: Quality) -> str:
    return f"Measured on {quality.rows:,} {_SOURCES[quality.measured_on]}."


def figures(quality: Quality) -> dict[str, str]:
    lines = {}
    for target, values in quality.targets.items():
        for key, value in values.items():
            name, style = _NAMES[key]
            name += f" ({target})" if len(quality.targets) > 1 else ""
            lines[name] = format(value, style) if style else number(value)
    return lines | {"Flagged as OOD": f"{quality.flag_rate:.1%}"}


def limits(manifest: Manifest) -> list[str]:
    """Say what the calibration set supports."""
    policy, usual, rows = manifest.policy, Policy(), len(manifest.gate.calibration)
    # The share that one calibration set really flags follows a Beta distribution.
    above = int(policy.ood_level * (rows + 1) + 1e-9)
    low, high = betaincinv(above, rows + 1 - above, [0.025, 0.975])
    lines = [
        f"Defaults: coverage {policy.coverage:g} and ood_level {policy.ood_level:g}. With {rows:,} "
        f"calibration rows, expect {low:.2%} to {high:.2%} of normal rows to be flagged."
    ]
    lines += [
        f"So few rows cannot support the usual {option} of {getattr(usual, option):g}; "
        f"{getattr(policy, option):g} is the nearest that they can."
        for option in ("ood_level", "coverage")
        if getattr(policy, option) != getattr(usual, option)
    ]
    if manifest.gate.calibration[-above] > _FAR_THRESHOLD - math.log(policy.ood_level):
        lines.append(
            "Some calibration rows are far stranger than the rest, and they set a lenient "
            "threshold. Use a higher ood_level, or run `demur calibrate` on clean rows."
        )
    if manifest.head.task == "classification" and len(manifest.head.labels) == 2:
        lines.append(
            f"The positive class, for the threshold option, is {manifest.head.labels[1]!r}."
        )
    if manifest.training.plain:
        lines.append("This is a --plain model. Its gate lets garbage through: do not serve it.")
    return lines


def warnings(evaluation: Evaluation, quality: Quality) -> list[str]:
    policy = evaluation.manifest.policy
    lines = []
    groups = sorted(overflagged(evaluation), key=lambda group: -max(group.flagged.values()))
    for group in groups[:_MOST_GROUPS]:
        rates = ", ".join(
            f"{group.flagged[level] / group.rows:.1%} at level {level:g}"
            for level in sorted({policy.ood_level, 0.05} & group.flagged.keys())
        )
        lines.append(f"Flagged often: {group.name} ({rates}, of {group.rows:,} rows).")
    if len(groups) > _MOST_GROUPS:
        lines.append(f"Flagged often too: {', '.join(g.name for g in groups[_MOST_GROUPS:200])}.")
    slack = 3 * (policy.coverage * (1 - policy.coverage) / quality.rows) ** 0.5 + 0.01
    undercovers = evaluation.covered.mean(axis=0).min() < policy.coverage - slack
    if undercovers or evaluation.decision.is_ood.sum() > 3 * policy.ood_level * quality.rows + 3:
        lines.append(
            "These rows differ from the calibration rows: coverage or the flag rate misses its "
            "level. Retrain, or run `demur calibrate` on recent rows, as often as the data moves."
        )
    lines += [
        f"The model predicts {target} no better than its mean does."
        for target, values in quality.targets.items()
        if values.get("r2", 1) <= 0
    ]
    if evaluation.left_out:
        lines.append(f"Left out {evaluation.left_out:,} rows without a target.")
    return lines


def by_level(evaluation: Evaluation) -> list[dict[str, str]]:
    """A row for each OOD level: what it would flag, and how good the accepted rows then are."""
    head = evaluation.manifest.head
    table = []
    for level in evaluation.levels:
        accepted = evaluation.decision.p_value > level
        row = {"ood_level": f"{level:g}", "Flagged": f"{1 - accepted.mean():.1%}"}
        if evaluation.outliers:
            caught = evaluation.outliers.p_value <= level
            row[f"Caught of {len(caught):,} OOD rows"] = f"{caught.mean():.1%}"
        for index, target in enumerate(head.target_names):
            suffix = f" ({target})" if len(head.target_names) > 1 else ""
            error, coverage = "–", "–"
            if accepted.any():
                mean = evaluation.errors[accepted, index].mean()
                error = (
                    f"{1 - mean:.1%}"
                    if head.task == "classification"
                    else number(float(mean) ** 0.5)
                )
                coverage = f"{evaluation.covered[accepted, index].mean():.1%}"
            row[f"Accepted: {'accuracy' if head.task == 'classification' else 'RMSE'}{suffix}"] = (
                error
            )
            row[f"Accepted: coverage{suffix}"] = coverage
        table.append(row)
    return table
