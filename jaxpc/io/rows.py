"""Lines of delimited numbers, split and parsed in bulk by Arrow. Text files and ASCII PLY share this.

Cells stay the bytes they were, so a copy keeps every digit and any encoding.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxpc.io.files import BLOCK_BYTES, Unusable, naming
from jaxpc.io.labels import Labeller
from jaxpc.io.tables import Range, Table

MAX_LINE_BYTES = 1 << 20
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "-nan(ind)")

_QUOTED = re.compile(rb'"[^"\r\n]*"')
_SEPARATORS, _STAND_INS = b",;\t ", b"\x01\x02\x03\x04"
_HIDE, _SHOW = bytes.maketrans(_SEPARATORS, _STAND_INS), bytes.maketrans(_STAND_INS, _SEPARATORS)


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None = None  # None: any run of white space
    decimal_comma: bool = False
    newline: str = "\n"


def hide_quoted(text: bytes) -> bytes:
    """Separators inside quotes become control characters, so that splitting passes over them."""
    return _QUOTED.sub(lambda match: match[0].translate(_HIDE), text) if b'"' in text else text


def show_quoted(text: bytes) -> bytes:
    return _QUOTED.sub(lambda match: match[0].translate(_SHOW), text) if b'"' in text else text


def line_blocks(stream: BinaryIO, start: int, newline: str) -> Iterator[pa.StringArray]:
    """The lines from `start` on, without their endings."""
    stream.seek(start)
    ending, rest = newline[-1].encode(), b""
    while block := stream.read(BLOCK_BYTES):
        whole, found, rest = (rest + block).rpartition(ending)
        if len(rest) > MAX_LINE_BYTES:
            raise Unusable(f"it has a line longer than the limit of {MAX_LINE_BYTES} bytes")
        if found:
            yield _lines(whole, newline)
    if rest:
        yield _lines(rest, newline)


def _lines(text: bytes, newline: str) -> pa.StringArray:
    text = hide_quoted(text)
    offsets = pa.py_buffer(np.array([0, len(text)], np.int32))
    whole = pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(text)])
    lines = pc.split_pattern(whole, newline[-1]).flatten()
    return pc.ascii_rtrim(lines, "\r") if b"\r" in text else lines


def as_mask(flags: pa.BooleanArray) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


class Rows:
    """A block of lines, of which those marked `is_point` are rows of one cell for each name."""

    def __init__(
        self,
        path: Path,
        lines: pa.StringArray,
        is_point: np.ndarray,
        first_line: int,
        names: Sequence[str],
        dialect: Dialect,
    ) -> None:
        self._lines, self._is_point, self._names, self._dialect = lines, is_point, list(names), dialect
        self._path = path
        self._line_numbers = first_line + np.flatnonzero(is_point)
        self.count = len(self._line_numbers)
        rows = lines if self.count == len(lines) else lines.filter(is_point)
        if dialect.delimiter:
            cells = pc.split_pattern(rows, dialect.delimiter)
        else:
            cells = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(rows))
        widths = np.diff(cells.offsets.to_numpy())
        if (wrong := np.flatnonzero(widths != len(names))).size:
            raise Unusable(
                f"line {self._line_numbers[wrong[0]]} has {widths[wrong[0]]} values where {len(names)} "
                f"are expected: {_shown(rows, wrong[0])}"
            )
        self._cells = cells.flatten()

    def table(self, dtypes: Mapping[str, np.dtype]) -> Table:
        with naming(self._path):
            return {name: self._values(name, dtype) for name, dtype in dtypes.items()}

    def rewritten(self, columns: Table, dropped: set[str], separator: str) -> bytes:
        """The whole block again, with `columns` in place of those of their names or else after the rest."""
        names = [name for name in dict.fromkeys([*self._names, *columns]) if name not in dropped]
        cells = [self._written(columns[name]) if name in columns else self._column(name) for name in names]
        lines = pc.binary_join_element_wise(*cells, separator)
        if self.count < len(self._lines):
            lines = pc.replace_with_mask(self._lines, pa.array(self._is_point), lines)
        return show_quoted(_joined(lines, self._dialect.newline))

    def _column(self, name: str) -> pa.StringArray:
        return self._cells.take(np.arange(self._names.index(name), len(self._cells), len(self._names)))

    def _values(self, name: str, dtype: np.dtype) -> np.ndarray:
        cells = self._column(name)
        if dtype.kind == "O":
            words = (show_quoted(cell).strip() for cell in cells.view(pa.binary()).to_pylist())
            return np.array([w[1:-1].replace(b'""', b'"') if w[:1] == b'"' else w for w in words], object)
        values = self._numbers(cells)
        if values is None or (dtype.kind != "f" and not Range.of(values).fits(dtype)):
            row = self._first_bad_row(cells, dtype)
            wanted = "a number" if dtype.kind == "f" else f"a whole number that fits {dtype.name}"
            if dtype.kind == "f" and re.fullmatch(r"'[-+\" ]*\d[\d.,'\" ]*'", _shown(cells, row)):
                wanted += (
                    f" with a decimal {'comma' if self._dialect.decimal_comma else 'point'} and no grouping"
                )
            raise Unusable(
                f"line {self._line_numbers[row]} has {_shown(cells, row)} for {name}, not {wanted}"
            )
        with np.errstate(over="ignore"):
            return values.astype(dtype)

    def _numbers(self, cells: pa.StringArray) -> np.ndarray | None:
        """None if any cell is neither a number nor a mark of a missing one."""
        if self._dialect.decimal_comma:
            cells = pc.replace_substring(cells, ".", "?")  # it would be grouping thousands
            cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\x01", ".")
        if _parsed(cells[:100]) is not None and (values := _parsed(cells)) is not None:
            return values  # bare numbers; a few are tried first because failing is slow
        cells = pc.ascii_trim(cells, ' \t"\x04')
        return _parsed(pc.if_else(pc.is_in(cells, pa.array(MISSING)), "nan", cells))

    def _first_bad_row(self, cells: pa.StringArray, dtype: np.dtype) -> int:
        low, high = 0, len(cells)
        while high - low > 1:
            middle = (low + high) // 2
            values = self._numbers(cells[low:middle])
            good = values is not None and (dtype.kind == "f" or Range.of(values).fits(dtype))
            low, high = (middle, high) if good else (low, middle)
        return low

    def _written(self, values: np.ndarray) -> pa.StringArray:
        cells = pc.cast(pa.array(values), pa.string())
        if self._dialect.decimal_comma and values.dtype.kind == "f":
            cells = pc.replace_substring(cells, ".", ",")
            if self._dialect.delimiter == ",":
                cells = pc.binary_join_element_wise('"', cells, '"', "")
        return cells


def _joined(lines: pa.StringArray, newline: str) -> bytes:
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), newline)
    return bytes(whole[0].as_buffer()) + newline.encode()


def _parsed(cells: pa.StringArray) -> np.ndarray | None:
    try:
        return pc.cast(cells, pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _shown(cells: pa.StringArray, index: int) -> str:
    text = show_quoted(cells.view(pa.binary())[int(index)].as_py()).decode(errors="replace")
    return repr(text.strip()[:80])


def relabelled(
    blocks: Iterable[Rows], dtypes: Mapping[str, np.dtype], labeller: Labeller, separator: str
) -> Iterator[bytes]:
    plan = labeller.plan
    for rows in blocks:
        columns = (
            labeller(rows.count, rows.table({name: dtypes[name] for name in plan.reads}))
            if rows.count
            else {}
        )
        yield rows.rewritten(columns, plan.dropped, separator)


def is_filled(lines: pa.StringArray) -> np.ndarray:
    return pc.binary_length(pc.ascii_trim_whitespace(lines)).to_numpy() > 0
