"""A trained network that labels the points of scans."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
from numpy.typing import ArrayLike

from jaxpc.config import Region
from jaxpc.console import progress
from jaxpc.data.arrays import ArraySource
from jaxpc.data.features import feature_scaler
from jaxpc.data.grid import Grid
from jaxpc.data.store import inside
from jaxpc.data.summary import Source, summarise
from jaxpc.data.survey import Place, places
from jaxpc.data.thinning import ThinnedFile
from jaxpc.inference.trained import Trained
from jaxpc.inference.voting import vote


class Model(Trained):
    def predict(self, xyz: ArrayLike, **features: ArrayLike) -> np.ndarray:
        """One class code for each row of `xyz` [n, 3], in metres. A row that is not finite gets 0.

        Pass the features that the model was trained with by name: `intensity=`, `rgb=` [n, 3].
        """
        thinned = self.thin(ArraySource(xyz, features, self.card.inputs.features))
        self.label(thinned)
        labels = [results["label"] for results in thinned.point_results()]
        return self.codes(np.concatenate(labels) if labels else np.empty(0, int), unlabelled=0)

    def thin(self, source: Source) -> ThinnedFile:
        """One source alone, in memory."""
        summary = summarise(source, self.card.inputs.features)
        grid = Grid.around([summary], self.card.inputs.grid)
        return ThinnedFile(summary, grid, feature_scaler(summary, self.card.feature_ranges), {}, BytesIO())

    def label(
        self, thinned: ThinnedFile, lenders: Sequence[ThinnedFile] = (), partners: Sequence[ThinnedFile] = ()
    ) -> None:
        """Store a result for each of a thinned file's points in it, and for `partners`' in the same tiles."""
        for place, results in self.label_tiles(thinned, lenders, partners=partners):
            place.keep(results)

    def label_tiles(
        self,
        thinned: ThinnedFile,
        lenders: Sequence[ThinnedFile] = (),
        regions: Sequence[Region] = (),
        partners: Sequence[ThinnedFile] = (),
    ) -> Iterator[tuple[Place, np.ndarray]]:
        """Each tile of a thinned file, with a `thinning.RESULT` for each of its points.

        Given `regions`, only the points inside them count as the file's own.
        """
        tiles = places(thinned, lenders, self.card.blocks.side(thinned.grid.step) / 2, partners)
        if regions:
            tiles = (each._replace(own=each.own & inside(regions, each.xyz(thinned.grid))) for each in tiles)
        with progress(f"labelling {thinned.summary.source.path.name}", thinned.summary.usable) as bar:
            for place, results in vote(tiles, self.card, self.predictor):
                yield place, results
                bar.update(thinned.tile_points[place.id])
