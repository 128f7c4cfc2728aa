from io import BytesIO

import numpy as np
import pytest

from jaxpc import io
from jaxpc.io.spool import Spool, SpooledFile
from tests.scenes import scene, write


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "i8", "u8"])
def test_whole_numbers_come_back_whatever_they_span(dtype):
    rng, limits, spool = np.random.default_rng(0), np.iinfo(dtype), Spool(BytesIO(), 10**6)
    spans = [(limits.min, limits.max), (limits.min, limits.min + 200), (limits.max - 9, limits.max), (7, 7)]
    table = {str(span): rng.integers(*span, 500, dtype, endpoint=True) for span in spans}
    table |= {"empty": np.empty(0, dtype), "floats": np.array([np.nan, -0.5], "f4")}
    for name, values in spool.table(spool.keep(table)).items():
        np.testing.assert_array_equal(values, table[name], strict=True)


@pytest.mark.parametrize(
    ("name", "room", "reads"),
    [("a.laz", 10**7, 1), ("a.csv", 10**7, 1), ("a.laz", 999, 2), ("a.las", 10**7, 2)],
)
def test_a_slow_file_that_fits_is_read_once(tmp_path, name, room, reads):
    file, scratch, passes = io.open_points(write(tmp_path / name, scene(0))), BytesIO(), []
    expected, read = list(file.chunks(["intensity"], 1000)), file.stored_tables
    file.stored_tables = lambda names: passes.append(names) or read(names)
    spooled = SpooledFile(file, Spool(scratch, room))
    for _ in range(2):
        for found, chunk in zip(spooled.chunks(["intensity"], 1000), expected, strict=True):
            np.testing.assert_array_equal(found.xyz, chunk.xyz, strict=True)
            np.testing.assert_array_equal(found.fields["intensity"], chunk.fields["intensity"], strict=True)
    assert len(passes) == reads
    assert len(scratch.getvalue()) <= room
