"""Draws the medians of bench/peers.py, which come as JSON on standard input, into an SVG file."""

import json
import sys

import matplotlib
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00")


def main() -> None:
    medians = json.load(sys.stdin)
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sakia", "font.size": 9})
    figure = Figure((7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    cases = list(next(iter(medians.values())))
    for (system, times), colour in zip(medians.items(), COLOURS, strict=True):
        rows = [cases.index(case) for case in times]
        axes.plot([1e6 * time for time in times.values()], rows, "o", color=colour, label=system)
    axes.set(xscale="log", xlabel="Median, back to back, in microseconds (less is better)")
    axes.set_yticks(range(len(cases)), cases)
    axes.invert_yaxis()
    axes.grid(color="#e6e6e6")
    axes.legend(ncols=len(medians), loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(sys.argv[1], metadata={"Date": None})


if __name__ == "__main__":
    main()
