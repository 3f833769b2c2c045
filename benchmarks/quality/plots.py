"""The plots of docs/benchmarks/tables.md."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure


def plot_detection(table: pd.DataFrame, path: Path) -> None:
    titles = {
        "missed": "OOD rows missed at 5% false flags",
        "1 − AUROC": "Unseen classes, 1 − AUROC",
    }
    _bars(table, titles, "{:.1%}", path)


def plot_shift(table: pd.DataFrame, path: Path) -> None:
    titles = {
        "Coverage, shifted": "Coverage of 90% intervals under shift",
        "Score, shifted": "Interval score under shift (lower is better)",
    }
    _bars(table, titles, "{:.2f}", path)


def _bars(table: pd.DataFrame, titles: dict[str, str], style: str, path: Path) -> None:
    figure = Figure(figsize=(10, 0.8 + 0.3 * len(table)), layout="constrained")
    colours = ["#d95f02" if name == "demur" else "#8da0b5" for name in table.index]
    for axes, (column, title) in zip(
        figure.subplots(1, 2, sharey=True), titles.items(), strict=True
    ):
        bars = axes.barh(table.index, table[column], color=colours)
        axes.bar_label(bars, fmt=style, padding=3)
        axes.set(title=title, xticks=[], ylim=(len(table) - 0.4, -0.6))
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=100)
