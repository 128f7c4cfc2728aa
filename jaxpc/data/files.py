"""Which point files a user or a benchmark means."""

import glob
from collections.abc import Iterable
from pathlib import Path

from jaxpc import io
from jaxpc.config import Benchmark
from jaxpc.console import say
from jaxpc.errors import UserError

_SIDECARS = (".txt", ".csv")  # beside other point files, these are as often notes or tile lists


def files_in(folder: Path, skipping: Path | None = None) -> list[Path]:
    """The point files in and below `folder`, except hidden ones and those in its subfolder `skipping`."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in io.SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
    if skipping and folder.resolve() in (skipped := skipping.resolve()).parents:
        files = [path for path in files if not path.resolve().is_relative_to(skipped)]
    if all(path.suffix.lower() in _SIDECARS for path in files):
        return files
    return [path for path in files if path.suffix.lower() not in _SIDECARS or _holds_points(path)]


def _holds_points(path: Path) -> bool:
    try:
        io.open_points(path)
    except UserError as error:
        say(f"left out, as it is not a point file: {error}")
        return False
    return True


def expand(names: Iterable[str | Path], skipping: Path | None = None) -> dict[Path, Path]:
    """The files that these files, folders and wildcards name, each with its path below its folder."""
    found: dict[Path, tuple[Path, Path]] = {}
    for name in names:
        matches = [name] if Path(name).exists() else sorted(glob.glob(str(name), recursive=True))  # noqa: PTH207
        if not matches:
            raise UserError(f"{name}: no such file or folder")
        for match in map(Path, matches):
            files = files_in(match, skipping) if match.is_dir() else [match]
            if not files:
                raise UserError(f"{match} holds no point files ({' '.join(sorted(io.SUFFIXES))})")
            for file in files:
                below = file.relative_to(match) if match.is_dir() else Path(file.name)
                found.setdefault(file.resolve(), (file, below))
    return dict(found.values())


def split_files(benchmark: Benchmark, data: Path, split: str) -> list[Path]:
    """The files of one split, or an error that names all that are missing."""
    paths = [data / name for name in getattr(benchmark, split)]
    if missing := [str(path.relative_to(data)) for path in paths if not path.exists()]:
        listed = ", ".join(missing[:20]) + (f" and {len(missing) - 20} more" if len(missing) > 20 else "")
        problem = f"{data} lacks {listed}" if data.is_dir() else f"{data}: no such folder"
        raise UserError(f"{problem}. {benchmark.how_to_get}".strip())
    return list(expand(paths))


def read_options(benchmark: Benchmark) -> io.ReadOptions:
    return io.ReadOptions(units=benchmark.units, crs=benchmark.crs, columns=benchmark.columns)
