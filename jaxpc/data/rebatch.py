"""Read a stream of arrays in pieces of other sizes."""

from collections.abc import Iterator

import numpy as np


class Rebatcher:
    def __init__(self, arrays: Iterator[np.ndarray], empty: np.ndarray) -> None:
        self._arrays, self._rest = arrays, empty

    def take(self, count: int) -> np.ndarray:
        """The next `count` rows, or fewer at the end."""
        while len(self._rest) < count and (more := next(self._arrays, None)) is not None:
            self._rest = np.concatenate([self._rest, more]) if len(self._rest) else more
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken
