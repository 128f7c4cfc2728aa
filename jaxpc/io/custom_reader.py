"""Files that a user's own function reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxpc.errors import UserError
from jaxpc.io.frame import Frame
from jaxpc.io.names import canonical_names
from jaxpc.io.note import Note
from jaxpc.io.points import PointFile, ReadOptions
from jaxpc.io.tables import Table

Reader = Callable[[Path], Iterable[np.ndarray]]  # structured arrays with x, y, z and any other fields


class CustomFile(PointFile):
    def __init__(self, path: Path, reader: Reader, options: ReadOptions) -> None:
        self.path, self._reader = path, reader
        if (first := next(self._read(), None)) is None:
            raise UserError(f"{path}: its reader gave no points")
        dtypes = {name: column.dtype for name, column in first.items()}
        format = f"read by {reader.__name__}"
        super().__init__(path, options, format=format, count=None, dtypes=dtypes, note=Note(), frame=Frame())

    def tables(self, names: Sequence[str]) -> Iterator[Table]:
        return ({name: table[name] for name in names} for table in self._read())

    def _read(self) -> Iterator[Table]:
        try:
            for chunk in self._reader(self.path):
                if not (isinstance(chunk, np.ndarray) and (fields := chunk.dtype.names)):
                    raise TypeError("a reader must yield structured NumPy arrays")
                if len(chunk):
                    yield dict(zip(canonical_names(fields), (chunk[name] for name in fields), strict=True))
        except Exception as error:  # the reader is the user's own program
            raise UserError(f"{self.path}: its reader failed with {type(error).__name__}: {error}") from error
