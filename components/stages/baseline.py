"""Trains `uniform`, which answers from evenly spaced frames."""

from functools import partial

from reelseek.components.pipeline.baselines import run_baseline, train_baseline

run = partial(run_baseline, "uniform")
train = partial(train_baseline, "uniform")
