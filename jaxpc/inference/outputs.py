"""Where each labelled file goes, which are there already, and how each fared."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from jaxpc import io
from jaxpc.data.files import expand
from jaxpc.errors import UserError

JOURNAL = ".jaxpc-done"


class Outputs(NamedTuple):
    files: dict[Path, Path]  # the output of each input
    folder: Path
    single: bool  # the user named one output file, not a folder


@dataclass
class Outcome:
    written: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # already made from the same model, input and options
    failed: dict[str, str] = field(default_factory=dict)
    points: int = 0
    replaced: int = 0  # existing labels that changed

    @classmethod
    def joined(cls, parts: Sequence[dict[str, Any]]) -> "Outcome":
        """From the fields of several outcomes."""
        whole = cls()
        for part in (cls(**fields) for fields in parts):
            whole.written += part.written
            whole.skipped += part.skipped
            whole.failed |= part.failed
            whole.points += part.points
            whole.replaced += part.replaced
        return whole

    @contextmanager
    def noting_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.failed[str(path)] = str(error)
        except OSError as error:
            self.failed[str(path)] = f"{path}: {error}"


def plan_outputs(inputs: Sequence[str], output: Path, suffixes: Collection[str] = io.SUFFIXES) -> Outputs:
    """Pair inputs with outputs, refusing any that would replace an input or each other."""
    single = not output.is_dir() and output.suffix[1:2].isalpha()
    found = expand(inputs, None if single else output, suffixes)
    if single and len(found) > 1:
        raise UserError(f"--output {output} is one file, but there are {len(found)} inputs; name a folder")
    names = output_names(found)
    files = {path: output if single else output / names[path] for path in found}
    identities = {_identity(part) for path in files for part in io.parts_of(path)}
    claimed: dict[str, Path] = {}
    for path, target in files.items():
        if target.exists() and _identity(target) in identities:
            raise UserError(
                f"{target} is an input, and inputs are never overwritten; choose another --output"
            )
        if (other := claimed.setdefault(str(target).casefold(), path)) != path:
            raise UserError(f"{other} and {path} would both be written to {target}; label them separately")
    return Outputs(files, output.parent if single else output, single)


def output_names(found: dict[Path, Path]) -> dict[Path, Path]:
    """Each file's name below its folder. `a.copc.laz` becomes `a.laz`, or `a_copc.laz` if that is taken."""
    taken, names = set(found.values()), {}
    for path, below in found.items():
        plain = below.with_name(io.output_name(below))
        names[path] = (
            plain.with_stem(f"{plain.stem}_copc")
            if ".copc." in below.name.lower() and plain in taken
            else plain
        )
    return names


class Journal:
    """A folder's list of finished outputs: for each, one hash of the input, the output and the settings."""

    def __init__(self, outputs: Outputs, settings: str) -> None:
        self._outputs, self._settings, self._path = outputs, settings, outputs.folder / JOURNAL
        self._done = (
            set(self._path.read_text().split()) if not outputs.single and self._path.exists() else set()
        )

    def is_current(self, path: Path) -> bool:
        return bool(self._done) and self._outputs.files[path].is_file() and self._stamp(path) in self._done

    def add(self, path: Path) -> None:
        if not self._outputs.single:
            with self._path.open("a") as journal:
                journal.write(f"\n{self._stamp(path)}")

    def _stamp(self, path: Path) -> str:
        stamp = hashlib.sha256(self._settings.encode())
        for each in (*io.parts_of(path), self._outputs.files[path]):
            with each.open("rb") as file:
                stamp.update(hashlib.file_digest(file, "sha256").digest())
        return stamp.hexdigest()


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
