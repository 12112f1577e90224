"""Draws the experiments' CSV rows."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from experiments.instances import MIXES, Shape
from experiments.sweeps import ALPHAS, DIMENSIONS

Row = dict[str, str]
Axes = Any

# Text stays text, and the same figures give the same file.
matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sakia", "font.size": 9})

COLOURS = {
    "exact": "#000000",
    "exact 10 s": "#000000",
    "exact 0.2 s": "#cc79a7",
    "greedy": "#0072b2",
    "local": "#009e73",
    "local, plain routing": "#56b4e9",
    "cloud-only": "#e69f00",
    "cloud-data": "#d55e00",
}
DASHES = {1: "--", 0.01: "-"}


def select(rows: Iterable[Row], **values: object) -> list[Row]:
    return [row for row in rows if all(row[name] == str(one) for name, one in values.items())]


def along(rows: list[Row], dimension: str) -> list[Row]:
    return select(
        rows, **{name: getattr(Shape(), name) for name in DIMENSIONS if name != dimension}
    )


def draw_quartiles(axes: Axes, rows: list[Row], x: str, y: str, **style: object) -> None:
    """The median of `y` for each `x`, with a bar for the interquartile range."""
    groups = defaultdict(list)
    for row in rows:
        if row[y]:
            groups[float(row[x])].append(float(row[y]))
    if not groups:
        return
    xs = sorted(groups)
    # Twice the values have the same median, and let a single one pass.
    low, middle, high = zip(
        *(statistics.quantiles(groups[at] * 2, method="inclusive") for at in xs), strict=True
    )
    axes.plot(xs, middle, linewidth=1.2, **style)
    axes.vlines(xs, low, high, color=style["color"], linewidth=3, alpha=0.35)


def save(figure: Figure, file: Path, names: Iterable[str], more: Iterable[Line2D] = ()) -> None:
    keys = [Line2D([], [], color=COLOURS[name], label=name) for name in names]
    figure.legend(handles=[*keys, *more], loc="lower center", ncol=7, frameon=False)
    figure.tight_layout(rect=(0, 0.4 / figure.get_figheight(), 1, 1))
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def draw_sweep(rows: list[Row], file: Path, policies: tuple[str, ...], y: str, label: str) -> None:
    figure = Figure(figsize=(10, 7.5))
    grid = figure.subplots(len(MIXES), len(DIMENSIONS), sharex="col", sharey=True)
    for mix, line in zip(MIXES, grid, strict=True):
        line[0].set_ylabel(f"{mix}\n{label}")
        for dimension, axes in zip(DIMENSIONS, line, strict=True):
            draw_panel(axes, along(select(rows, mix=mix), dimension), policies, dimension, y)
    for dimension, axes in zip(DIMENSIONS, grid[-1], strict=True):
        axes.set_xlabel(dimension)
    keys = [Line2D([], [], color="grey", linestyle=DASHES[a], label=f"alpha {a}") for a in ALPHAS]
    cross = Line2D(
        [], [], color="red", linestyle="", marker="x", label="exact left a seed unsolved"
    )
    save(figure, file, policies, [*keys, cross])


def draw_panel(axes: Axes, rows: list[Row], policies: tuple[str, ...], x: str, y: str) -> None:
    axes.set_xscale("log")
    axes.set_yscale("log" if y == "seconds" else "symlog")
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    for alpha in ALPHAS:
        for policy in policies:
            style = {"color": COLOURS[policy], "linestyle": DASHES[alpha], "marker": "."}
            draw_quartiles(axes, select(rows, policy=policy, alpha=alpha), x, y, **style)
    unsolved = sorted(
        {int(row[x]) for row in select(rows, policy="exact") if row["status"] != "optimal"}
    )
    axes.plot(unsolved, [0.96] * len(unsolved), "rx", transform=axes.get_xaxis_transform())


def draw_latency(rows: list[Row], file: Path) -> None:
    names = list(dict.fromkeys(row["policy"] for row in rows))
    figure = Figure(figsize=(10, 4))
    axes = figure.subplots()
    for name in names:
        draw_quartiles(axes, select(rows, policy=name), "from_s", "mean_ms", color=COLOURS[name])
    axes.set(xlabel="simulated seconds", ylabel="mean latency, ms", yscale="log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_yticks([10, 20, 30, 50, 100, 200, 500])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    save(figure, file, names)
