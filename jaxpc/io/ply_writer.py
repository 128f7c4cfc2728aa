"""New binary PLY files."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from jaxpc.io.note import Note
from jaxpc.io.ply_header import NOTE_PREFIX, property_line, storable
from jaxpc.io.tables import Table, length

_COUNT_WIDTH = 13


class PlyWriter:
    def __init__(self, dtypes: dict[str, np.dtype], note: Note) -> None:
        self._dtypes = {name: storable(dtype).newbyteorder("<") for name, dtype in dtypes.items()}
        self._note = note

    def write(self, stream: BinaryIO, tables: Iterable[Table]) -> None:
        stream.write(self._header(0))
        count = 0
        for table in tables:
            records = np.empty(length(table), list(self._dtypes.items()))
            for name in self._dtypes:
                records[name] = table[name]
            stream.write(records.view(np.uint8).data)
            count += len(records)
        stream.seek(0)
        stream.write(self._header(count))

    def _header(self, count: int) -> bytes:
        """Of one size for any count, which is known only at the end: a comment takes up the slack."""
        lines = [
            b"ply",
            b"format binary_little_endian 1.0",
            b"comment written by jaxpc" + b" " * (_COUNT_WIDTH - len(str(count))),
            *(NOTE_PREFIX + line for line in self._note.lines()),
            b"element vertex %d" % count,
            *(property_line(name, dtype) for name, dtype in self._dtypes.items()),
            b"end_header\n",
        ]
        return b"\n".join(lines)
