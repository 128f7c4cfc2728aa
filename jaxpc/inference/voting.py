"""Cover tiles with overlapping blocks and blend the network's answers, trusting each block's middle most."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxpc.block import Block
from jaxpc.data.blocks import make_block
from jaxpc.data.cutting import View, cut_for
from jaxpc.data.prefetch import prefetch
from jaxpc.data.survey import Place
from jaxpc.data.thinning import RESULT
from jaxpc.inference.predictor import Predictor
from jaxpc.model_card import ModelCard


class _Ballot(NamedTuple):
    place: Place
    view: View


def vote(
    places: Iterable[Place], card: ModelCard, predictor: Predictor
) -> Iterator[tuple[Place, np.ndarray]]:
    """Each place with a RESULT for each of its tile's points; those that are not its own are left blank."""
    return blend(predictor.answers(prefetch(covering_batches(prefetch(places), card, predictor.batch))))


def covering_batches(
    places: Iterable[Place], card: ModelCard, batch: int
) -> Iterator[tuple[list[_Ballot], Block]]:
    ballots = _ballots(places, card)
    while some := list(itertools.islice(ballots, batch)):
        clouds = [ballot.view.found.points for ballot in some]
        yield some, make_block(clouds, batch, card.inputs, card.blocks)[0]


def blend(answered: Iterable[tuple[list[_Ballot], np.ndarray]]) -> Iterator[tuple[Place, np.ndarray]]:
    answers = (each for batch in answered for each in zip(*batch, strict=False))
    for _, group in itertools.groupby(answers, key=lambda answer: answer[0].place.id):
        votes = None
        for (place, view), probabilities in group:
            if votes is None:
                votes = np.zeros((len(place.own), probabilities.shape[-1]), np.float32)
            core = np.flatnonzero(view.found.rows < len(votes))
            rows = view.found.rows[core]
            votes[rows] = (
                votes.take(rows, 0) * view.keeps + probabilities.take(core, 0) * view.weights[core, None]
            )
        assert votes is not None
        results = np.empty(len(votes), RESULT)
        results["label"] = votes.argmax(1)
        results["confidence"] = votes.max(1) / np.maximum(votes.sum(1), 1e-30)
        yield place, results


def _ballots(places: Iterable[Place], card: ModelCard) -> Iterator[_Ballot]:
    cut = cut_for(card.blocks, card.inputs.grid)
    for place in places:
        for view in cut.cover(place.window, place.tile.points) if place.own.any() else ():
            rows = view.found.rows
            if place.own[rows[rows < len(place.own)]].any():
                yield _Ballot(place, view)
