"""Where an element of a binary PLY file ends. Lists give its records any length."""

from typing import BinaryIO

import numpy as np

from jaxpc.io.files import BLOCK_BYTES, Unusable, read_at
from jaxpc.io.ply_header import Element


def element_end(stream: BinaryIO, element: Element, start: int, file_size: int) -> int:
    """Past `file_size` if the file is cut short."""
    if all(prop.length_dtype is None for prop in element.properties):
        return start + element.count * sum(prop.dtype.itemsize for prop in element.properties)
    position, left = start, element.count
    while left:
        block = read_at(stream, min(position, file_size), max(0, min(BLOCK_BYTES, file_size - position)))
        records, size = _whole_records(block, element, left)
        if not records:
            raise Unusable(f"its '{element.name}' elements are cut short or damaged")
        position, left = position + size, left - records
    return position


def _whole_records(block: bytearray, element: Element, limit: int) -> tuple[int, int]:
    """How many records, up to `limit`, lie wholly in the block, and their size."""
    size, length_bytes = _measure(block, element, 0)
    if size > len(block):
        return 0, 0
    count = min(limit, len(block) // size)
    lengths = np.frombuffer(block, np.uint8, count * size).reshape(count, size)[:, length_bytes]
    if (lengths == lengths[0]).all():  # as in a mesh of triangles
        return count, count * size
    count = position = 0
    while count < limit and (end := _measure(block, element, position)[0]) <= len(block):
        count, position = count + 1, end
    return count, position


def _measure(block: bytearray, element: Element, position: int) -> tuple[int, list[int]]:
    """Where the record at `position` ends, and which bytes hold its lists' lengths."""
    length_bytes: list[int] = []
    for prop in element.properties:
        items = 1
        if prop.length_dtype is not None:
            end = position + prop.length_dtype.itemsize
            items = int.from_bytes(
                block[position:end], "big" if prop.length_dtype.str[0] == ">" else "little"
            )
            length_bytes += range(position, end)
            position = end
        position += items * prop.dtype.itemsize
    return position, length_bytes
