"""The files of one survey, and the role of each of their points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyproj

from jaxpc import io
from jaxpc.data.classes import only_label_field
from jaxpc.data.labels import label_codes
from jaxpc.errors import UserError
from jaxpc.inventory.roles import Role, class_names, role_of

MAX_CODES = 4096


@dataclass
class Source:
    file: io.PointFile
    label_field: str
    names: dict[int, str]
    named_by: str
    codes: set[int] = field(default_factory=set)  # those met so far

    def role(self, code: int) -> Role:
        return role_of(self.names.get(code, ""))

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions in metres, and roles, of the usable points."""
        for chunk in self.file.chunks([self.label_field]):
            xyz, labels = chunk.xyz, chunk.fields[self.label_field]
            if not chunk.usable.all():
                xyz, labels = xyz[chunk.usable], labels[chunk.usable]
            labels = label_codes(labels, self.file.path, self.label_field)
            codes = np.sort(np.unique_values(labels))
            self.codes.update(codes.tolist())
            if len(self.codes) > MAX_CODES:
                raise UserError(
                    f"{self.file.path}: {self.label_field!r} holds over {MAX_CODES} different values, "
                    "so they are not classes; choose another --label-field"
                )
            roles = np.array([self.role(code) for code in codes.tolist()], np.int64)
            yield xyz, roles[np.searchsorted(codes, labels)]


def open_sources(
    paths: Sequence[Path],
    options: io.ReadOptions = io.ReadOptions(),  # noqa: B008
    classes: str | None = None,
    label_field: str | None = None,
) -> list[Source]:
    sources: list[Source] = []
    for path in paths:
        file = io.open_points(path, options)
        labels = file.resolve(label_field or file.note.labels or only_label_field([file]))
        legend = file.legend if file.note.labels in (None, labels) else {}
        sources.append(Source(file, labels, *class_names(classes, legend)))
        _check_same_frame(sources[0].file, file)
    return sources


def describe_classes(sources: Sequence[Source]) -> str:
    """The codes that were met, in the form of --classes; a line for each way of naming them."""
    met: dict[str, dict[Role, set[int]]] = {}
    for source in sources:
        for code in source.codes:
            met.setdefault(source.named_by, {}).setdefault(source.role(code), set()).add(code)
    lines = []
    for named_by, roles in met.items():
        joined = {role: "+".join(map(str, sorted(codes))) for role, codes in sorted(roles.items())}
        unused = f"; not used: {joined.pop(Role.OTHER)}" if Role.OTHER in joined else ""
        used = ",".join(f"{role}={codes}" for role, codes in joined.items())
        lines.append(f"{used or 'none'}, by {named_by}{unused}")
    return "\n".join(lines) or "none, as there are no points"


def _check_same_frame(first: io.PointFile, other: io.PointFile) -> None:
    one, two = first.frame, other.frame
    same = one.crs == two.crs or (
        one.crs and two.crs and pyproj.CRS(one.crs).equals(two.crs, ignore_axis_order=True)
    )
    if not same or one.to_metres != two.to_metres:
        raise UserError(
            f"{first.path} is in {first.crs or 'no CRS'}, {first.units}, but {other.path} is in "
            f"{other.crs or 'no CRS'}, {other.units}. Take them separately, or pass --crs if they share one"
        )
