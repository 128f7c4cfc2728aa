"""Files and folders that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxpc.errors import UserError


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists; pass --overwrite to replace it")


def nearest_existing(path: Path) -> Path:
    """`path`, or the first folder above it that exists."""
    path = path.absolute()
    return next(each for each in (path, *path.parents) if each.exists())


def remove_partials(paths: Iterable[Path]) -> None:
    """Delete the half-written files and folders that a killed process left beside `paths`."""
    targets = set(paths)
    for folder in {path.parent for path in targets}:
        for partial in folder.glob(".*.????????.partial"):
            if folder / partial.name[1:].rsplit(".", 2)[0] in targets:
                _remove(partial)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling to write a file or folder at. It takes the place of `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        if partial.is_dir() and path.is_dir():
            shutil.rmtree(path)
        partial.replace(path)
    finally:
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
