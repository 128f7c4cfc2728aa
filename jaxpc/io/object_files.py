"""HDF5 sets of objects in ScanObjectNN's layout: `data` [objects, n, 3] with y up, `label` and `mask`."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpc.atomic import atomic
from jaxpc.errors import UserError

OBJECT_SUFFIXES = (".h5", ".hdf5")
_OURS = "jaxpc"
MAX_OBJECT_POINTS = 2**28  # in a file, which is held in memory; ScanObjectNN's largest has 23 million


class ObjectFile(NamedTuple):
    points: np.ndarray  # [objects, n, 3], with z up
    codes: np.ndarray | None  # [objects]
    foreground: np.ndarray | None  # [objects, n] bool


def read_objects(path: Path) -> ObjectFile:
    import h5py

    try:
        with h5py.File(path) as file:
            shapes = {name: each.shape for name, each in file.items() if isinstance(each, h5py.Dataset)}
            _check_shapes(path, shapes)
            data, label, mask = (
                file[name][()] if name in shapes else None for name in ("data", "label", "mask")
            )
    except OSError as error:
        raise UserError(f"{path} cannot be read as HDF5: {error}") from error
    assert data is not None
    if any(each is not None and each.dtype.kind not in "iuf" for each in (data, label, mask)):
        raise UserError(f"{path}: `data`, `label` and `mask` must hold numbers")
    if (bad := np.flatnonzero(~np.isfinite(data).all((1, 2)))).size:
        raise UserError(f"{path}: object {bad[0]} has a coordinate that is not finite")
    upright = data[..., [0, 2, 1]] * np.array([1, -1, 1], np.int8)  # a quarter turn, not a mirror image
    return ObjectFile(upright, None if label is None else label.ravel(), None if mask is None else mask != -1)


def write_object_labels(source: Path, output: Path, fields: dict[str, np.ndarray]) -> None:
    """A copy of `source` with these `fields`, one value an object, in place of any of their names."""
    import h5py

    with atomic(output) as partial:
        shutil.copyfile(source, partial)
        with h5py.File(partial, "r+") as file:
            if "confidence" in file and _OURS in file["confidence"].attrs:  # of the labels now replaced
                del file["confidence"]
            for name, values in fields.items():
                file.pop(name, None)
                file.create_dataset(name, data=values).attrs[_OURS] = True


def _check_shapes(path: Path, shapes: dict[str, tuple[int, ...]]) -> None:
    shape = shapes.get("data") or ()
    if len(shape) != 3 or shape[2] != 3 or not shape[1]:
        found = ", ".join(f"{name} {each}" for name, each in shapes.items()) or "no arrays"
        raise UserError(f"{path}: expected `data` of the shape (objects, points, 3), but it has {found}")
    if shape[0] * shape[1] > MAX_OBJECT_POINTS:
        raise UserError(f"{path} has over {MAX_OBJECT_POINTS:,} points; split it into several files")
    for name, allowed in [("label", (shape[:1], (shape[0], 1))), ("mask", (shape[:2],))]:
        if shapes.get(name, allowed[0]) not in allowed:
            raise UserError(f"{path}: `{name}` has the shape {shapes[name]}, but `data` has {shape}")
