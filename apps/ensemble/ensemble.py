"""Four models classify points in the plane, and the first three to answer outvote each other.

    sakia run apps/ensemble --text "0,5 -4,-3 4,-2"

`--param slow=MODEL` makes a model hang, and `--param broken=MODEL` makes one fail.
"""

import time

import numpy as np
import sakia
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

# This runs once, and all executors share what it makes.
CLASSES = ("north", "west", "east")
LABELS = np.repeat(np.arange(3), 100)
SAMPLES = np.random.default_rng(1).normal(np.array([[0, 5], [-4, -3], [4, -3]])[LABELS], 1.5)
CENTRES = np.array([SAMPLES[label == LABELS].mean(axis=0) for label in range(3)])
SPREADS = np.array([SAMPLES[label == LABELS].std(axis=0) for label in range(3)])
WEIGHTS = np.linalg.lstsq(np.c_[SAMPLES, np.ones(300)], np.eye(3)[LABELS], rcond=None)[0]


@sakia.function
def parse(ctx: sakia.Context) -> None:
    try:
        pairs = [
            (float(x), float(y)) for x, y in (p.split(",") for p in ctx.input().text().split())
        ]
    except ValueError:
        raise sakia.Fatal('the input must be points, such as "0,5 -4,-3"') from None
    ctx.send("points", np.array(pairs))


def points_of(ctx: sakia.Context) -> Numbers:
    if ctx.param("slow") == ctx.function_name():
        time.sleep(3600)
    if ctx.param("broken") == ctx.function_name():
        raise RuntimeError("this model is broken")
    return np.frombuffer(ctx.input().bytes()).reshape(-1, 2)  # All four see the same pages.


def vote(ctx: sakia.Context, scores: Numbers) -> None:
    out = ctx.create(len(scores))
    np.frombuffer(out.bytes(), np.uint8)[:] = scores.argmax(axis=1)
    ctx.send("votes", out, key=ctx.function_name())


@sakia.function
def nearest_centre(ctx: sakia.Context) -> None:
    vote(ctx, -np.linalg.norm(points_of(ctx)[:, None] - CENTRES, axis=2))


@sakia.function
def nearest_neighbours(ctx: sakia.Context) -> None:
    nearest = np.linalg.norm(points_of(ctx)[:, None] - SAMPLES, axis=2).argsort(axis=1)[:, :7]
    vote(ctx, np.eye(3)[LABELS[nearest]].sum(axis=1))


@sakia.function
def gaussian(ctx: sakia.Context) -> None:
    deviations = (points_of(ctx)[:, None] - CENTRES) / SPREADS
    vote(ctx, -(deviations**2 / 2 + np.log(SPREADS)).sum(axis=2))


@sakia.function
def least_squares(ctx: sakia.Context) -> None:
    vote(ctx, points_of(ctx) @ WEIGHTS[:2] + WEIGHTS[2])


@sakia.function
def decide(ctx: sakia.Context) -> None:
    votes = [np.frombuffer(model.bytes(), np.uint8) for model in ctx.inputs()]
    winners = np.eye(3)[np.array(votes)].sum(axis=0).argmax(axis=1)
    ctx.reply("".join(f"{CLASSES[winner]}\n" for winner in winners))
