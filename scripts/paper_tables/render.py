"""A measured table as Markdown and CSV."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxpc.atomic import atomic
from paper_tables.caveats import protocol
from paper_tables.figures import Measured, MeasuredRow
from paper_tables.published import Table

COSTS = {"million_parameters": "Parameters (M)", "epoch_minutes": "Min an epoch", "test_seconds": "Test (s)"}


def write(measured: Measured, stem: Path) -> tuple[str, list[Path]]:
    """The Markdown, and the files that were written."""
    text, rows, files = (
        markdown(measured),
        records(measured),
        [stem.with_suffix(".md"), stem.with_suffix(".csv")],
    )
    with atomic(files[0]) as partial:
        partial.write_text(text + "\n", encoding="utf-8")
    with atomic(files[1]) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return text, files


def markdown(measured: Measured) -> str:
    table, seeds = measured.table, measured.seeds
    columns = _columns(table)
    body = [[_name(row), *(_cell(table, row, key) for key in columns)] for row in measured.rows]
    protocols = {
        row.row.name: protocol(row.runs[0].config, row.results[0]) for row in measured.rows if row.results
    }
    key = (
        f"the mean ± standard deviation over seeds {', '.join(map(str, seeds))}"
        if seeds[1:]
        else f"seed {seeds[0]}"
    )
    parts = [
        f"## {table.title}",
        *(f"**{_plain(caveat)}**" for caveat in measured.caveats),
        _grid(["Method", *columns.values()], body),
        f"Ours is {key}; the paper's is in brackets. Scores are in per cent. A class that is neither "
        "present nor predicted has no IoU, and is left out of the mean. "
        "Our test times run from the files to the scores.",
    ]
    if protocols:
        headings = ["Method", *next(iter(protocols.values()))]
        parts.append(_grid(headings, [[name, *facts.values()] for name, facts in protocols.items()]))
    return "\n\n".join([*parts, "\n".join(f"- {note}" for note in table.notes)]).strip()


def records(measured: Measured) -> list[dict[str, Any]]:
    rows = []
    for row in measured.rows:
        record: dict[str, Any] = {"method": _name(row), "network": row.row.model}
        for key in _columns(measured.table):
            mean, spread = row.figures.get(key, (None, None))
            name, published = key.replace(" ", "_"), measured.table.published(row.row).get(key)
            record |= {name: mean, f"{name}_spread": spread, f"{name}_published": published}
        record["seeds"] = " ".join(map(str, measured.seeds))
        record |= protocol(row.runs[0].config, row.results[0]) if row.results else {}
        rows.append(record | {"caveats": " ".join(measured.caveats), "notes": " ".join(measured.table.notes)})
    return rows


def _columns(table: Table) -> dict[str, str]:
    sweep = {f"miou at {grid}": f"{100 * grid:g} cm" for grid in table.grids}
    return (
        table.columns | sweep | {key: heading for key, heading in COSTS.items() if key not in table.columns}
    )


def _name(row: MeasuredRow) -> str:
    return row.row.name + (": failed" if row.failure else "" if row.row.model else ": not implemented")


def _cell(table: Table, row: MeasuredRow, key: str) -> str:
    digits = 3 if key in ("million_parameters", "epoch_minutes") else 2
    ours = "-"
    if figure := row.figures.get(key):
        varies = figure.spread is not None and key != "million_parameters"
        ours = f"{figure.mean:.{digits}f}" + (f" ± {figure.spread:.{digits}f}" if varies else "")
    published = table.published(row.row).get(key)
    return ours if published is None else f"{ours} ({published:g})"


def _grid(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _plain(text: str) -> str:
    """Markdown that shows as `text`, part of which the user typed."""
    return re.sub(r"[\\`*\[\]<>&|~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
