"""LAZ decompression in parallel, a batch of chunks at a time.

lazrs trusts the sizes in a file, and panics or aborts on false ones, so each is checked here first.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import lazrs
import numpy as np

from jaxpc.io.files import Unusable, check_count, count_mismatch, read_at
from jaxpc.io.las_header import LASZIP, LasHeader
from jaxpc.io.las_layout import Layout
from jaxpc.io.points import check_limit
from jaxpc.io.tables import points_per_read

MAX_CHUNKS = 20_000_000
MAX_CHUNK_BYTES = 1 << 30

_UNCHUNKED, _CHUNKED, _LAYERED = 1, 2, 3
_ITEMS_START = 34
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte adds one

_LAYER_OF = {
    "x": lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL,
    "y": lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL,
    "z": lazrs.SELECTIVE_DECOMPRESS_Z,
    "classification": lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION,
    "withheld": lazrs.SELECTIVE_DECOMPRESS_FLAGS,
    "intensity": lazrs.SELECTIVE_DECOMPRESS_INTENSITY,
    "red": lazrs.SELECTIVE_DECOMPRESS_RGB,
    "green": lazrs.SELECTIVE_DECOMPRESS_RGB,
    "blue": lazrs.SELECTIVE_DECOMPRESS_RGB,
}

Chunk = tuple[int, int]  # points, bytes


def compression_record(layout: Layout) -> lazrs.LazVlr:
    return lazrs.LazVlr.new_for_compression(layout.point_format, layout.dtype.itemsize - layout.standard_size)


class LazPoints:
    def __init__(self, stream: BinaryIO, header: LasHeader, layout: Layout, end: int) -> None:
        self._layout = layout
        self._count = header.count
        self._vlr = next(iter(header.data(LASZIP)), b"")
        self._compressor = self._check_record()
        self._start = header["points_start"]
        if self._compressor == _UNCHUNKED:
            self._chunks = [(self._count, end - self._start)] if end > self._start else []
            self._vlr = struct.pack("<H", _CHUNKED) + self._vlr[2:]
        elif end == self._start:
            self._chunks = []
        else:
            self._chunks = self._read_chunk_table(stream, end)
            self._start += 8
        check_count(self._count, sum(points for points, _ in self._chunks))
        largest = max((max(n * layout.dtype.itemsize, size) for n, size in self._chunks), default=0)
        check_limit("bytes in one LAZ chunk", largest, MAX_CHUNK_BYTES)
        self._end_checked = self._compressor == _LAYERED

    def records(self, stream: BinaryIO, names: Sequence[str] | None) -> Iterator[np.ndarray]:
        """Raw records, in which the named fields (or all) are filled in."""
        layers = lazrs.SELECTIVE_DECOMPRESS_ALL if names is None else 0
        for name in names or ():
            extra = name in self._layout.places
            layers |= lazrs.SELECTIVE_DECOMPRESS_ALL_EXTRA_BYTES if extra else 0
            layers |= 0 if extra else _LAYER_OF.get(name, lazrs.SELECTIVE_DECOMPRESS_ALL)
        self._check_nothing_follows(stream)
        position, done = self._start, 0
        for batch in self._batches():
            data = read_at(stream, position, sum(size for _, size in batch))
            records = self._decompress(data, batch, layers)
            if records is None:
                raise Unusable(
                    f"the compressed points are damaged, or fewer than the header's {self._count}; "
                    f"the first {done} could be read"
                )
            position, done = position + len(data), done + len(records)
            yield records

    def _check_record(self) -> int:
        """The compressor, once the record is known to describe this file's points."""
        expected = compression_record(self._layout).record_data()
        if len(self._vlr) < len(expected) or _items(self._vlr[: len(expected)]) != _items(expected):
            raise Unusable("its LAZ compression record is missing or does not match its point format")
        (compressor,) = struct.unpack_from("<H", self._vlr)
        allowed = (_LAYERED,) if self._layout.point_format in _LAYERS else (_UNCHUNKED, _CHUNKED)
        if compressor not in allowed:
            raise Unusable(f"LAZ compressor {compressor} cannot be read with this point format")
        return int(compressor)

    def _read_chunk_table(self, stream: BinaryIO, end: int) -> list[Chunk]:
        first = self._start + 8
        (table_start,) = struct.unpack("<q", read_at(stream, self._start, 8))
        if table_start == -1:  # a writer that could not seek puts it last
            (table_start,) = struct.unpack("<q", read_at(stream, stream.seek(0, 2) - 8, 8))
        damaged = Unusable(
            f"the file is cut short or damaged: the LAZ index of its {self._count} points cannot be read"
        )
        if not first <= table_start <= end - 8:
            raise damaged
        _, chunk_count = struct.unpack("<II", read_at(stream, table_start, 8))
        check_limit("LAZ chunks", chunk_count, MAX_CHUNKS)
        if chunk_count > (table_start - first) // self._layout.dtype.itemsize + 1:
            raise damaged
        try:
            vlr = lazrs.LazVlr(self._vlr)
            stream.seek(table_start)
            table = lazrs.read_chunk_table_only(stream, vlr) if chunk_count else []
        except lazrs.LazrsError:
            raise damaged from None
        if sum(size for _, size in table) > table_start - first:
            raise damaged
        if table and table[-1][1] < self._layout.dtype.itemsize:  # some writers end with an empty chunk
            table.pop()
        if not table or vlr.uses_variable_size_chunks():
            return [(points, size) for points, size in table if points or size]
        full = [(vlr.chunk_size(), size) for _, size in table[:-1]]
        before_last = len(full) * vlr.chunk_size()
        last = self._count - before_last
        if self._compressor == _LAYERED:
            position = first + sum(size for _, size in full) + self._layout.dtype.itemsize
            (last,) = struct.unpack("<I", read_at(stream, position, 4))
        elif last <= 0:
            raise count_mismatch(self._count, f"more than {before_last}", "repair the header's count")
        elif last > vlr.chunk_size():
            raise count_mismatch(self._count, f"at most {before_last + vlr.chunk_size()}", "it is damaged")
        return [*full, (last, table[-1][1])]

    def _check_nothing_follows(self, stream: BinaryIO) -> None:
        """Older LAZ does not count its last chunk's points, but decoding them all takes all its bytes."""
        if self._end_checked or not self._chunks:
            return
        points, size = self._chunks[-1]
        data = read_at(stream, self._start + sum(size for _, size in self._chunks[:-1]), size)[:-1]
        if not points or self._decompress(data, [(points, len(data))], 0) is not None:
            raise count_mismatch(self._count, "more", "repair the header's count")
        self._end_checked = True

    def _batches(self) -> Iterator[list[Chunk]]:
        batch: list[Chunk] = []
        wanted = room = points_per_read(self._layout.dtype.itemsize)
        for chunk in self._chunks:
            batch.append(chunk)
            room -= chunk[0]
            if room <= 0:
                yield batch
                batch, room = [], wanted
        if batch:
            yield batch

    def _decompress(self, data: bytearray, chunks: list[Chunk], layers: int) -> np.ndarray | None:
        """None if the data does not decode."""
        if self._compressor == _LAYERED and not self._layers_fit(data, chunks):
            return None
        output = np.zeros(sum(points for points, _ in chunks) * self._layout.dtype.itemsize, np.uint8)
        try:
            selection = lazrs.DecompressionSelection(layers)
            lazrs.decompress_points_with_chunk_table(data, self._vlr, output, chunks, selection)
        except lazrs.LazrsError:
            return None
        return output.view(self._layout.dtype)

    def _layers_fit(self, data: bytearray, chunks: list[Chunk]) -> bool:
        """A layered chunk is one raw point, the point count, each layer's size, then the layers."""
        record = self._layout.dtype.itemsize
        counts = struct.Struct(
            f"<{1 + _LAYERS[self._layout.point_format] + record - self._layout.standard_size}I"
        )
        position = 0
        for points, size in chunks:
            room = size - record - counts.size
            if room < 0:
                return False
            stated, *layer_sizes = counts.unpack_from(data, position + record)
            if stated != points or sum(layer_sizes) > room:
                return False
            position += size
        return True


def _items(vlr: bytes) -> tuple[bytes, list[tuple[int, int]]]:
    """How many parts a point has, and the type and size of each."""
    items = [(kind, size) for kind, size, _ in struct.iter_unpack("<3H", vlr[_ITEMS_START:])]
    return vlr[_ITEMS_START - 2 : _ITEMS_START], items
