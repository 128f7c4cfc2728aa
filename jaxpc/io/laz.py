"""The chunks of a LAZ file: checked against its header, then decoded in parallel batches."""

import os
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import lazrs
import numpy as np

from jaxpc.io.files import Unusable, check_count, count_mismatch, read_at
from jaxpc.io.las_header import LASZIP, LasHeader
from jaxpc.io.las_layout import Layout
from jaxpc.io.laz_decoder import LAYERED, SATURATING, UNCHUNKED, Chunk, Decoder
from jaxpc.io.points import check_limit
from jaxpc.io.tables import points_per_read

MAX_CHUNKS = 20_000_000
MAX_CHUNK_BYTES = 1 << 30


class LazPoints:
    def __init__(self, stream: BinaryIO, header: LasHeader, layout: Layout, end: int) -> None:
        self._decoder = Decoder(next(iter(header.data(LASZIP)), b""), layout)
        self._record_size = layout.dtype.itemsize
        self._count = header.count
        self._start = header["points_start"]
        self._chunks: list[Chunk] = []
        if end > self._start and self._decoder.compressor == UNCHUNKED:
            self._chunks = [(self._count, end - self._start)]
        elif end > self._start:
            self._start += 8  # the position of the chunk table comes first
            self._chunks = self._with_counts(stream, self._read_chunk_table(stream, end))
        check_count(self._count, sum(points for points, _ in self._chunks))
        largest = max((max(points * self._record_size, size) for points, size in self._chunks), default=0)
        check_limit("bytes in one LAZ chunk", largest, MAX_CHUNK_BYTES)
        self._end_checked = self._decoder.compressor == LAYERED or not self._chunks

    def records(self, stream: BinaryIO, names: Sequence[str] | None) -> Iterator[np.ndarray]:
        if not self._end_checked:
            self._check_nothing_follows(stream)
            self._end_checked = True
        position, done = self._start, 0
        for batch in self._batches():
            data = read_at(stream, position, _size(batch))
            records = self._decoder.decode(data, batch, names)
            if records is None:
                raise Unusable(
                    f"the compressed points are damaged, or fewer than the header's {self._count}; "
                    f"the first {done} could be read"
                )
            position, done = position + len(data), done + len(records)
            yield records

    def _read_chunk_table(self, stream: BinaryIO, end: int) -> list[Chunk]:
        damaged = Unusable(
            f"the file is cut short or damaged: the index of its {self._count} points is unreadable"
        )
        (table_start,) = struct.unpack("<q", read_at(stream, self._start - 8, 8))
        if table_start == -1:  # a writer that could not seek puts it last
            (table_start,) = struct.unpack("<q", read_at(stream, stream.seek(-8, os.SEEK_END), 8))
        if not self._start <= table_start <= end - 8:
            raise damaged
        _, chunk_count = struct.unpack("<II", read_at(stream, table_start, 8))
        check_limit("LAZ chunks", chunk_count, MAX_CHUNKS)
        room = table_start - self._start
        if chunk_count > room // self._record_size + 1 or stream.read(4) == SATURATING:
            raise damaged
        try:
            vlr = lazrs.LazVlr(self._decoder.vlr)
            stream.seek(table_start)
            table = lazrs.read_chunk_table_only(stream, vlr) if chunk_count else []
        except lazrs.LazrsError:
            raise damaged from None
        if _size(table) > room:
            raise damaged
        if table and table[-1][1] < self._record_size:  # some writers end with an empty chunk
            table.pop()
        return list(table)

    def _with_counts(self, stream: BinaryIO, table: list[Chunk]) -> list[Chunk]:
        """Where chunks are of one fixed length, the table gives only their sizes."""
        vlr = lazrs.LazVlr(self._decoder.vlr)
        if not table or vlr.uses_variable_size_chunks():
            return [(points, size) for points, size in table if points or size]
        full = [(vlr.chunk_size(), size) for _, size in table[:-1]]
        before_last = len(full) * vlr.chunk_size()
        last = self._count - before_last
        if self._decoder.compressor == LAYERED:
            (last,) = struct.unpack("<I", read_at(stream, self._start + _size(full) + self._record_size, 4))
        elif last <= 0:
            raise count_mismatch(self._count, f"more than {before_last}", "repair the header's count")
        elif last > vlr.chunk_size():
            raise count_mismatch(self._count, f"at most {before_last + vlr.chunk_size()}", "it is damaged")
        return [*full, (last, table[-1][1])]

    def _check_nothing_follows(self, stream: BinaryIO) -> None:
        """Older LAZ does not count its last chunk's points, but decoding them all takes all its bytes."""
        points, size = self._chunks[-1]
        data = read_at(stream, self._start + _size(self._chunks[:-1]), size)[:-1]
        if not points or self._decoder.decode(data, [(points, len(data))], None) is not None:
            raise count_mismatch(self._count, "more", "repair the header's count")

    def _batches(self) -> Iterator[list[Chunk]]:
        batch: list[Chunk] = []
        wanted = room = points_per_read(self._record_size)
        for chunk in self._chunks:
            batch.append(chunk)
            room -= chunk[0]
            if room <= 0:
                yield batch
                batch, room = [], wanted
        if batch:
            yield batch


def _size(chunks: list[Chunk]) -> int:
    return sum(size for _, size in chunks)
