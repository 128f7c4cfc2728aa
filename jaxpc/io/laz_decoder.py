"""lazrs behind checks. It trusts what it reads, and on some damage it panics or kills the process."""

import hashlib
import pickle
import struct
import subprocess
import sys
from collections.abc import Sequence

import lazrs
import numpy as np

from jaxpc.io.files import Unusable
from jaxpc.io.las_layout import Layout

Chunk = tuple[int, int]  # points, bytes

UNCHUNKED, CHUNKED, LAYERED = 1, 2, 3
# These bytes pin the arithmetic decoder to the top of its range, where it indexes past its tables or
# recurses without end. Erased flash memory is full of them; sound data has them seldom, but can.
SATURATING = b"\xff" * 4

_ITEMS_START = 34
_LAYER_COUNTS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # by point format; each extra byte adds one
_LAYERS = {
    "x": lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL,
    "y": lazrs.SELECTIVE_DECOMPRESS_XY_RETURNS_CHANNEL,
    "z": lazrs.SELECTIVE_DECOMPRESS_Z,
    "classification": lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION,
    "withheld": lazrs.SELECTIVE_DECOMPRESS_FLAGS,
    "intensity": lazrs.SELECTIVE_DECOMPRESS_INTENSITY,
    **dict.fromkeys(("red", "green", "blue"), lazrs.SELECTIVE_DECOMPRESS_RGB),
}
_TRIAL = """
import pickle, sys, lazrs
data, vlr, size, chunks = pickle.load(sys.stdin.buffer)
lazrs.decompress_points_with_chunk_table(data, vlr, bytearray(size), chunks)
"""


def compression_record(layout: Layout) -> bytes:
    vlr = lazrs.LazVlr.new_for_compression(layout.point_format, layout.extra_size)
    record = bytes(vlr.record_data())
    # lazrs calls the old wave packet (item 9, 29 bytes) version 2. LASzip knows only 1.
    return record.replace(struct.pack("<3H", 9, 29, 2), struct.pack("<3H", 9, 29, 1))


class Decoder:
    def __init__(self, vlr: bytes, layout: Layout) -> None:
        expected = compression_record(layout)
        if len(vlr) < len(expected) or _items(vlr[: len(expected)]) != _items(expected):
            raise Unusable("its LAZ compression record is missing or does not match its point format")
        self.compressor = int.from_bytes(vlr[:2], "little")
        if self.compressor not in (
            (LAYERED,) if layout.point_format in _LAYER_COUNTS else (UNCHUNKED, CHUNKED)
        ):
            raise Unusable(f"LAZ compressor {self.compressor} cannot be read with this point format")
        # The oldest form decodes as one long chunk.
        self.vlr = struct.pack("<H", max(self.compressor, CHUNKED)) + vlr[2:]
        self._layout = layout
        self._survived: set[bytes] = set()  # hashes of the trials that passed

    def decode(self, data: bytearray, chunks: list[Chunk], names: Sequence[str] | None) -> np.ndarray | None:
        """Raw records with the named fields (or all) filled in, or None if the data does not decode."""
        output = np.zeros(sum(points for points, _ in chunks) * self._layout.dtype.itemsize, np.uint8)
        if not self._is_safe(data, chunks):
            return None
        try:
            lazrs.decompress_points_with_chunk_table(data, self.vlr, output, chunks, self._selection(names))
        except lazrs.LazrsError:
            return None
        return output.view(self._layout.dtype)

    def _selection(self, names: Sequence[str] | None) -> lazrs.DecompressionSelection:
        known = _LAYERS | dict.fromkeys(self._layout.places, lazrs.SELECTIVE_DECOMPRESS_ALL_EXTRA_BYTES)
        layers = lazrs.SELECTIVE_DECOMPRESS_ALL if names is None else 0
        for name in names or ():
            layers |= known.get(name, lazrs.SELECTIVE_DECOMPRESS_ALL)
        return lazrs.DecompressionSelection(layers)

    def _is_safe(self, data: bytearray, chunks: list[Chunk]) -> bool:
        """Chunks that could crash the decoder are tried in another process first."""
        start, doubtful, their_data = 0, [], bytearray()
        for points, size in chunks:
            coded = start + self._layout.dtype.itemsize  # a chunk opens with one raw point
            start += size
            if self.compressor == LAYERED and not self._layers_fit(memoryview(data)[coded:start], points):
                return False
            if data.find(SATURATING, coded, start) >= 0:
                doubtful.append((points, size))
                their_data += data[start - size : start]
        return not doubtful or self._survives(their_data, doubtful)

    def _survives(self, data: bytearray, chunks: list[Chunk]) -> bool:
        size = sum(points for points, _ in chunks) * self._layout.dtype.itemsize
        job = pickle.dumps((data, self.vlr, size, chunks))
        if (digest := hashlib.sha256(job).digest()) not in self._survived:
            if subprocess.run(
                [sys.executable, "-P", "-c", _TRIAL], input=job, capture_output=True
            ).returncode:
                return False
            self._survived.add(digest)
        return True

    def _layers_fit(self, coded: memoryview, points: int) -> bool:
        """The point count and each layer's size come before the layers."""
        counts = struct.Struct(f"<{1 + _LAYER_COUNTS[self._layout.point_format] + self._layout.extra_size}I")
        if len(coded) < counts.size:
            return False
        stated, *layer_sizes = counts.unpack_from(coded)
        return stated == points and counts.size + sum(layer_sizes) <= len(coded)


def _items(vlr: bytes) -> tuple[bytes, list[tuple[int, int]]]:
    """How many parts a point has, and the type and size of each."""
    items = [(kind, size) for kind, size, _ in struct.iter_unpack("<3H", vlr[_ITEMS_START:])]
    return vlr[_ITEMS_START - 2 : _ITEMS_START], items
