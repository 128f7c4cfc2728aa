"""Kinds of file that several layouts have. Each appears whole, and says that it is simulated if it can."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from jaxpc.atomic import atomic
from jaxpc.data.classes import STANDARD_NAMES
from jaxpc.io import write_points
from jaxpc.io.files import writing
from jaxpc.io.note import Note
from jaxpc.simulation.specimens import OBJECT_POINTS

STATEMENT = "simulated by jaxpc"


class SimulatedNote(Note):
    def lines(self) -> list[bytes]:
        return [b"simulated true", *super().lines()]


def write_scan(
    path: Path, chunks: Iterator[np.ndarray], classes: dict[int, str], crs: str | None = None
) -> None:
    """A point file in the format of its extension, with a legend of the codes that have no standard name."""
    legend = {code: name for code, name in classes.items() if code not in STANDARD_NAMES}
    write_points(path, chunks, crs, SimulatedNote(legend))


def write_bytes(path: Path, contents: bytes) -> None:
    with writing(path) as stream:
        stream.write(contents)


def text_rows(row: str, columns: list[np.ndarray]) -> bytes:
    """`row` is a printf format for one line."""
    return (row * len(columns[0]) % tuple(np.column_stack(columns).ravel().tolist())).encode()


@contextmanager
def object_file(path: Path, count: int) -> Iterator[h5py.File]:
    """An HDF5 file with room for `count` objects."""
    with atomic(path) as partial, h5py.File(partial, "w") as file:
        file.attrs["comment"] = STATEMENT
        file.create_dataset("data", (count, OBJECT_POINTS, 3), np.float32)
        file.create_dataset("label", (count,), np.int32)
        file.create_dataset("mask", (count, OBJECT_POINTS), np.int32)
        yield file


def put_object(file: h5py.File, row: int, label: int, xyz: np.ndarray, mask: np.ndarray) -> None:
    """`xyz` has z up, and the file has y up."""
    file["data"][row] = xyz[:, [0, 2, 1]] * [1, 1, -1]
    file["label"][row], file["mask"][row] = label, mask
