"""Training blocks of a simulated street, made on one thread. Padding is not counted."""

import dataclasses
import functools
import time

import numpy as np

from benchmarks.results import Goal, Results
from benchmarks.settings import Settings
from benchmarks.stores import FEATURES, GRID, store_of
from benchmarks.timing import timed
from jaxpc import recipes
from jaxpc.data.centres import centres_for
from jaxpc.data.loader import Sampler

SECONDS = 2.0


def measure(settings: Settings) -> Results:
    store = store_of(settings.inputs.street, FEATURES, settings.work)
    ours = recipes.corridor_net(GRID, FEATURES)
    for own in (ours, recipes.ga_attention(GRID, FEATURES)):
        recipe = dataclasses.replace(own, augmentation=ours.augmentation)  # the paper's has none
        slots = range(recipe.batch)
        centres = centres_for(store, recipe, (), 0)
        sampler = Sampler(store, recipe.inputs, recipe.blocks, slots, 0, centres, recipe.augmentation)
        first, again, second = (sampler(step)[0].xyz for step in (0, 0, 1))
        rates: list[float] = []
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            (block, _), seconds = timed(functools.partial(sampler, len(rates)))
            rates.append(block.count.sum() / seconds)
        rate, blocks = float(np.median(rates)), f"{recipe.network}'s blocks"
        yield {
            "blocks": f"{blocks}, {recipe.batch} x {recipe.blocks.points:,}, {recipe.blocks.shape}",
            "points/s": rate,
            "correct": np.array_equal(first, again) and not np.array_equal(first, second),
        }
        yield Goal(f"loader with augmentation, {blocks}", rate / 1e6, "M points/s a core", least=1.5)
