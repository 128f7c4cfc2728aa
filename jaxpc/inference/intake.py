"""Files on their way to a model: each is summarised, and then each is thinned beside those that adjoin it."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from jaxpc import io
from jaxpc.config import Benchmark
from jaxpc.data.features import FeatureScaler, feature_scaler
from jaxpc.data.grid import Grid, set_apart
from jaxpc.data.prefetch import prefetch
from jaxpc.data.summary import Summary, summarise
from jaxpc.data.survey import Layout, Neighbourhood
from jaxpc.data.thinning import ThinnedFile
from jaxpc.inference.model import Model
from jaxpc.io.spool import Spool, SpooledFile

SPOOL_BYTES = 2**30  # and at most a tenth of the free disk; files that do not fit are decoded once more


class Intake(contextlib.ExitStack):
    """A context manager. Temporary files go to the folder `scratch`, or else to the system's."""

    def __init__(self, model: Model, scratch: Path | None) -> None:
        super().__init__()
        self.summaries: list[Summary] = []
        self._scalers: list[FeatureScaler] = []
        self._model, self._scratch = model, scratch or Path(tempfile.gettempdir())

    def __enter__(self) -> Self:
        room = min(SPOOL_BYTES, shutil.disk_usage(self._scratch).free // 10)
        self._spool = Spool(self.enter_context(tempfile.TemporaryFile(dir=self._scratch)), room)
        # The network compiles while the files are read.
        self._compiling = self.enter_context(ThreadPoolExecutor(1)).submit(self._model.warm_up)
        return self

    def add(self, source: io.PointFile, reading: Benchmark | None = None) -> None:
        """`reading` is the benchmark of a file that is to be scored."""
        card, field = self._model.card, reading.label_field if reading else None
        summary = summarise(SpooledFile(source, self._spool), card.inputs.features, field)
        self._scalers.append(
            feature_scaler(summary, card.feature_ranges, reading.full_scale if reading else ())
        )
        alone = source.stands_alone or (reading and reading.apart)
        self.summaries.append(set_apart(summary, card.inputs.grid) if alone else summary)

    def thinned(
        self,
        wanted: Container[int],
        classes: Sequence[Mapping[int, int]] = (),
        guard: Callable[[Path], contextlib.AbstractContextManager] = contextlib.nullcontext,
    ) -> Iterator[Neighbourhood]:
        """The `wanted` files, by their numbers. One whose error is swallowed by `guard` is passed over."""

        def thin(file: int, grid: Grid) -> ThinnedFile | None:
            summary, table = self.summaries[file], classes[file] if classes else {}
            with guard(summary.source.path):
                space = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
                return ThinnedFile(summary, grid, self._scalers[file], table, space)
            return None

        for files in prefetch(Layout(self.summaries, self._model.card.inputs.grid).thinned(wanted, thin)):
            self._compiling.result()
            yield files
