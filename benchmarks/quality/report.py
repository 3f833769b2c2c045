"""`python -m benchmarks.quality.report RESULTS`: the tables and plots of the docs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks.quality.cases import CLASSIFICATION, REGRESSION, SHIFTS
from benchmarks.quality.plots import plot_detection, plot_shift

UNSEEN = "1 − AUROC"


def load(folder: Path) -> pd.DataFrame:
    paths = sorted(folder.glob("*.json"))
    return pd.DataFrame([record for path in paths for record in json.loads(path.read_text())])


def markdown(title: str, table: pd.DataFrame, styles: str | list[str]) -> None:
    styles = [styles] * table.shape[1] if isinstance(styles, str) else styles
    print(f"\n### {title}\n\n| | {' | '.join(table.columns)} |\n| --- |{' ---: |' * len(styles)}")
    for name, row in table.iterrows():
        cells = ("" if pd.isna(v) else format(v, s) for v, s in zip(row, styles, strict=True))
        print(f"| {name} | {' | '.join(cells)} |")


def detection_by_table(results: pd.DataFrame) -> pd.DataFrame:
    """Average over seeds. `missed` then averages over the kinds of outlier that a table has."""
    kinds = [column for column in results if column.startswith("missed: ")]
    unshifted = results[~results.kind.isin(SHIFTS)]
    means = unshifted.groupby(["method", "table"])[[*kinds, UNSEEN]].mean().dropna(how="all")
    return means.assign(missed=means[kinds].mean(axis=1))


def detection(results: pd.DataFrame) -> pd.DataFrame:
    """Each peer at its best setting for each figure, and demur's ratio on the same tables."""
    means = detection_by_table(results)
    rows = {}
    for method, own in means.groupby("method"):
        if not method.startswith("demur "):
            own = own.droplevel("method")
            ratios = means.loc["demur"].loc[own.index].mean() / own.mean()
            rows[method] = own.mean().to_dict() | {
                "ratio": ratios["missed"],
                "AUROC ratio": ratios[UNSEEN],
            }
    table = pd.DataFrame(rows).T
    families = table.groupby(table.index.str.replace(r" \(.*", "", regex=True))
    best = families.min().assign(**families[["ratio", "AUROC ratio"]].max())
    return best.sort_values("ratio", ascending=False).sort_index(
        key=lambda i: i != "demur", kind="stable"
    )


def flag_rates(results: pd.DataFrame) -> pd.DataFrame:
    own = results[(results.method == "demur") & (results.kind == "random")].groupby("table")
    means = own.mean(numeric_only=True)
    # The test rows are the same for every seed; the calibration rows are not.
    variance = 1 / means["test rows"] + 1 / (means["calibration rows"] * own.size())
    table = {}
    for level in (0.01, 0.05):
        table[f"Flagged at {level}"] = means[f"flagged at {level}"]
        table[f"Bound at {level}"] = level + 2 * np.sqrt(level * (1 - level) * variance)
    names = [
        "×10 rejected",
        "×10 more epistemic",
        "overflagged groups",
        "overflagged and not named",
    ]
    return pd.DataFrame(table).join(means[names])


def by_table(results: pd.DataFrame, tables: dict, figure: str) -> pd.DataFrame:
    rows = results[(results.kind == "random") & results.table.isin(tables)]
    return rows.pivot_table(figure, "table", "method")


def against_the_best(
    results: pd.DataFrame, tables: dict, figures: dict, peers: list[str]
) -> pd.DataFrame:
    """demur's figure beside that of the peer which is best on each table."""
    columns = {}
    for figure, best in figures.items():
        table = by_table(results, tables, figure)
        columns[figure] = table["demur"]
        if best:
            columns[f"{figure}: best peer"] = table[peers].agg(best, axis=1)
            columns[f"{figure}: ratio"] = table["demur"] / table[peers].agg(best, axis=1)
    table = pd.DataFrame(columns)
    table.loc["mean"] = table.mean()
    return table


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def intervals(results: pd.DataFrame) -> pd.DataFrame:
    rows = results[results.table.isin(REGRESSION) & results["interval score"].notna()]
    columns = {}
    for name, kinds in (("no shift", ["random"]), ("shifted", SHIFTS)):
        cases = rows[rows.kind.isin(kinds)].groupby(["table", "kind", "method"])
        score = cases["interval score"].mean().unstack()
        ratios = score.rdiv(score["demur"], axis=0)
        columns[f"Coverage, {name}"] = cases["coverage"].mean().unstack().mean()
        columns[f"Score, {name}"] = geometric_mean(score)
        columns[f"Ratio, {name}"] = geometric_mean(ratios)
    columns["Median ratio, shifted"] = ratios.median()
    return pd.DataFrame(columns).sort_values("Score, shifted")


def ablations(results: pd.DataFrame) -> pd.DataFrame:
    """Each variant's figure over demur's on the same cases. Above 1, the part earns its place."""
    keys = ["table", "kind", "seed"]
    full = results[results.method == "demur"]
    rows = {}
    for method, own in results[results.method.str.startswith("demur ")].groupby("method"):
        pair = pd.concat([own, full.merge(own[keys])])
        found = detection_by_table(pair).groupby("method").mean()
        row = {
            "Missed": found.missed[method] / found.missed["demur"],
            UNSEEN: found[UNSEEN][method] / found[UNSEEN]["demur"],
        }
        for name, figure, kinds in (
            ("Log loss", "log loss", ["random"]),
            ("RMSE", "RMSE", ["random"]),
            ("Shifted interval score", "interval score", SHIFTS),
        ):
            table = pair[pair.kind.isin(kinds)].groupby([*keys, "method"])[figure].mean().unstack()
            if method in table and table[method].notna().any():
                row[name] = geometric_mean(table[method] / table["demur"])
        rows[method.removeprefix("demur ")] = row
    return pd.DataFrame(rows).T


def main(folder: Path, plots: Path | None = None) -> None:
    results = load(folder)
    found, covered = detection(results), intervals(results)
    shown = found.rename(columns=lambda name: name.removeprefix("missed: "))
    markdown("OOD detection", shown, [".1%"] * (found.shape[1] - 2) + [".2f"] * 2)
    markdown("Flag rates", flag_rates(results), [".1%"] * 6 + [".1f"] * 2)
    classifiers = ["boosting", "ensemble"]
    figures = {"accuracy": "max", "log loss": "min", "AUPRC": "max"}
    markdown(
        "Classification", against_the_best(results, CLASSIFICATION, figures, classifiers), ".3f"
    )
    figures = {
        "calibration error": None,
        "coverage": None,
        "rare coverage": None,
        "set size": "min",
    }
    markdown("Sets", against_the_best(results, CLASSIFICATION, figures, classifiers), ".3f")
    covered = covered[~covered.index.str.startswith("demur ")]
    regressors = list(covered.index.drop("demur"))
    figures = {"RMSE": "min", "coverage": None, "interval score": "min"}
    markdown("Regression", against_the_best(results, REGRESSION, figures, regressors), ".3f")
    markdown("Intervals", covered, ".2f")
    shifted = results[(results.method == "demur") & results.kind.isin(SHIFTS)]
    names = ["coverage", "rejected", "accepted coverage"]
    rejected = shifted.groupby("table")[names].mean()
    rejected.loc["mean"] = rejected.mean()
    markdown("Under shift", rejected, ".2f")
    markdown("Ablations", ablations(results), ".2f")
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        plot_detection(found, plots / "detection.png")
        plot_shift(covered, plots / "shift.png")


if __name__ == "__main__":
    typer.run(main)
