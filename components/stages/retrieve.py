"""Trains `retrieve`, which answers from the frames that one search with the question returns."""

from functools import partial

from reelseek.components.pipeline.baselines import run_baseline, train_baseline

run = partial(run_baseline, "retrieve")
train = partial(train_baseline, "retrieve")
