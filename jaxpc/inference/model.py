"""A trained network with all that it needs to label points."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpc import checkpoints, models, runtime
from jaxpc.block import Block
from jaxpc.config import Region
from jaxpc.console import progress
from jaxpc.data.arrays import ArraySource
from jaxpc.data.features import feature_scaler
from jaxpc.data.grid import Grid
from jaxpc.data.store import inside
from jaxpc.data.summary import summarise
from jaxpc.data.survey import Place, places
from jaxpc.data.thinning import ThinnedFile
from jaxpc.errors import UserError
from jaxpc.inference.predictor import predictor
from jaxpc.inference.voting import vote
from jaxpc.model_card import ModelCard

ACCELERATOR_POINTS = 2**17  # in a batch, on each device; a CPU core takes one block


class Model:
    def __init__(self, card: ModelCard, variables: Any) -> None:
        self.card, self.variables = card, variables
        self.network = models.build(card.network, len(card.names), card.settings)

    @property
    def classes(self) -> dict[int, str]:
        """The name of each code that `predict` can return."""
        return self.card.legend

    def predict(self, xyz: ArrayLike, **features: ArrayLike) -> np.ndarray:
        """One class code for each row of `xyz` [n, 3], in metres. A row that is not finite gets 0.

        Pass the features that the model was trained with by name: `intensity=`, `rgb=` [n, 3].
        """
        source = ArraySource(xyz, features, self.card.inputs.features)
        summary = summarise(source, self.card.inputs.features)
        grid = Grid.around([summary], self.card.inputs.grid)
        thinned = ThinnedFile(summary, grid, feature_scaler(summary, self.card.feature_ranges), {}, BytesIO())
        self.label(thinned)
        labels = [results["label"] for results in thinned.point_results()]
        return self.codes(np.concatenate(labels) if labels else np.empty(0, int), unlabelled=0)

    def codes(self, labels: np.ndarray, unlabelled: int) -> np.ndarray:
        return np.array([*self.classes, unlabelled], np.int32).take(labels)

    def label(self, thinned: ThinnedFile, lenders: Sequence[ThinnedFile] = ()) -> None:
        """Store a result for each of a thinned file's points in it."""
        for place, results in self.label_tiles(thinned, lenders):
            runs = thinned.records(place.id)
            thinned.keep_results(place.id, (results.take(place.tile.rows(run)) for run in runs))

    def label_tiles(
        self, thinned: ThinnedFile, lenders: Sequence[ThinnedFile] = (), regions: Sequence[Region] = ()
    ) -> Iterator[tuple[Place, np.ndarray]]:
        """Each tile of a thinned file, with a `thinning.RESULT` for each of its points.

        Given `regions`, only the points inside them count as the file's own.
        """
        tiles = places(thinned, lenders, margin=self.card.blocks.side(thinned.grid.step) / 2)
        if regions:
            tiles = (each._replace(own=each.own & inside(regions, each.xyz(thinned.grid))) for each in tiles)
        with progress(f"labelling {thinned.summary.source.path.name}", thinned.summary.usable) as bar:
            for place, results in vote(tiles, self.card, self._probabilities, self._batch):
                yield place, results
                bar.update(thinned.tile_points[place.id])

    @functools.cached_property
    def digest(self) -> str:
        """Equal for a run and its export, and different for any other model."""
        card = self.card
        parts = card.network, card.settings, card.legend, card.inputs, card.blocks, card.feature_ranges
        digest = hashlib.sha256(repr(parts).encode())
        for leaf in jax.tree.leaves(self.variables):
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()

    @functools.cached_property
    def _batch(self) -> int:
        each = 1 if runtime.on_cpu() else max(ACCELERATOR_POINTS // self.card.blocks.points, 1)
        return each * jax.local_device_count()

    @functools.cached_property
    def _probabilities(self) -> Callable[[Block], jax.Array]:
        return predictor(self.network, self.variables, self._batch)


def load(path: str | os.PathLike[str]) -> Model:
    """Load an exported model, or the best checkpoint of a run."""
    runtime.start()
    model = Model(*checkpoints.read_model(Path(path)))
    head = model.variables["params"]["head"]["bias"]
    if len(head) != len(model.classes):
        raise UserError(f"{path}: the weights have {len(head)} classes, the description {len(model.classes)}")
    return model
