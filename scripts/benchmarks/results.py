"""Rows of results, the goals that they are held to, and Markdown tables of both."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Row = dict[str, Any]  # a false "correct" fails the run


class Goal(NamedTuple):
    work: str
    measured: float
    unit: str
    least: float | None = None
    most: float | None = None

    def row(self) -> Row:
        bound = f"at least {self.least:g}" if self.least else f"at most {self.most:g}"
        met = (self.least or 0) <= self.measured <= (self.most or self.measured)
        return {"work": self.work, "measured": self.measured, "unit": self.unit, "goal": bound, "met": met}


Results = Iterator[Row | Goal]


def table(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([_cell(row.get(name)) for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
