"""The papers' tables, from published.toml."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pydantic

from jaxpc.config import record
from jaxpc.errors import UserError


@record
class Row:
    name: str
    model: str | None = None  # None if it is not implemented
    variant: str = ""  # of the config
    settings: tuple[str, ...] = ()  # as for --set
    suffix: str = ""  # that tells its runs from those without the settings
    published: tuple[float | Literal["-"], ...] = ()  # for the first columns; "-" where the paper gives none


@record
class Table:
    title: str
    config: str
    columns: dict[str, str]  # the heading of each figure; see `figures.figures_of`
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
    grids: tuple[float, ...] = ()  # to score on as well, in metres
    plot: Literal["density", "curves"] | None = None

    def published(self, row: Row) -> dict[str, float]:
        pairs = zip(self.columns, row.published, strict=False)
        return {key: value for key, value in pairs if not isinstance(value, str)}

    def require(self, networks: Sequence[str]) -> None:
        known = [name for name in dict.fromkeys(row.model for row in self.rows) if name]
        if unknown := [name for name in networks if name not in known]:
            raise UserError(f"no row is for {unknown[0]}; this table has {', '.join(known)}")

    def only(self, networks: Sequence[str] | None) -> "Table":
        self.require(networks or ())
        return replace(self, rows=tuple(row for row in self.rows if not networks or row.model in networks))


_TEXT = Path(__file__).with_name("published.toml").read_text(encoding="utf-8")
TABLES = pydantic.TypeAdapter(dict[str, Table]).validate_python(tomllib.loads(_TEXT))
