import struct

import laspy
import numpy as np
import pyproj
import pytest

from jaxpc.errors import UserError
from jaxpc.io import ReadOptions, open_points
from tests.io.samples import label, las_file, read, refusal, scene

FOOT, US_FOOT = 0.3048, 1200 / 3937


def wkt(crs):
    text = pyproj.CRS(crs).to_wkt("WKT1_GDAL") if crs.startswith("EPSG") else crs
    return laspy.VLR("LASF_Projection", 2112, "", text.encode() + b"\0")


def keys(values):
    entries = [(1, 1, 0, len(values)), *((key, 0, 1, value) for key, value in values.items())]
    return laspy.VLR("LASF_Projection", 34735, "", b"".join(struct.pack("<4H", *entry) for entry in entries))


CASES = {
    "none": ([], 1, 1),
    "feet": ([wkt("EPSG:2994")], FOOT, FOOT),
    "US feet": ([keys({1024: 1, 3072: 2903})], US_FOOT, US_FOOT),
    "heights in feet": ([wkt("EPSG:26917+6360")], 1, US_FOOT),
    "heights in feet by key": ([keys({3072: 26917, 4099: 9002})], 1, FOOT),
    "heights in feet by CRS key": ([keys({3072: 26917, 4096: 6360})], 1, US_FOOT),
    "heights in metres": ([keys({3072: 2994, 4096: 5703, 4099: 9001})], FOOT, 1),
    "own projection": ([keys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002})], FOOT, FOOT),
    "unit key against the code": ([keys({3072: 26995, 3076: 9003})], US_FOOT, US_FOOT),
    "keys against WKT": ([keys({3072: 26995, 3076: 9003}), wkt("EPSG:26995")], US_FOOT, US_FOOT),
    "rare unit": ([keys({1024: 1, 3076: 9005})], 0.3047972654, 0.3047972654),
    "empty": ([wkt(""), wkt("''"), keys({})], 1, 1),
    "doubled": ([wkt(""), wkt("EPSG:2994"), wkt("EPSG:2994"), keys({})], FOOT, FOOT),
}


@pytest.mark.parametrize("case", CASES)
def test_points_come_in_metres_and_copies_keep_their_units(tmp_path, case):
    vlrs, across, up = CASES[case]
    paths = [
        las_file(tmp_path / "a.las", vlrs=vlrs),
        tmp_path / "b.laz",
        tmp_path / "c.ply",
        tmp_path / "d.las",
    ]
    for index, path in enumerate(paths):
        if index:
            label(paths[index - 1], path, 64)
        np.testing.assert_allclose(read(path)["xyz"], scene() * [across, across, up], rtol=0, atol=1e-3)
    np.testing.assert_allclose(laspy.read(paths[-1]).xyz, scene(), rtol=0, atol=1e-6)


def test_flags_override_the_file(tmp_path):
    path = las_file(tmp_path / "a.las", vlrs=[wkt("EPSG:2994")])
    np.testing.assert_allclose(read(path, units="us-ft")["xyz"], scene() * US_FOOT, rtol=1e-12)
    np.testing.assert_allclose(read(path, crs="EPSG:26917")["xyz"], scene(), rtol=1e-12)
    with pytest.raises(UserError, match="--crs EPSG:0 is not a known CRS"):
        read(path, crs="EPSG:0")


def test_descriptions(tmp_path):
    plain = open_points(las_file(tmp_path / "a.las"))
    mixed = open_points(plain.path, ReadOptions(crs="EPSG:26917+6360"))
    assert (plain.crs, plain.units) == (None, "metres (assumed)")
    assert mixed.units == "metres, heights in US survey feet"
    assert "UTM zone 17N" in mixed.crs


@pytest.mark.parametrize(
    "vlr", [wkt("EPSG:4326"), wkt("EPSG:4269+5703"), keys({1024: 2}), keys({2048: 4326})]
)
def test_degrees_are_never_taken_for_lengths(tmp_path, vlr):
    path = las_file(tmp_path / "a.las", vlrs=[vlr])
    assert "degrees" in refusal(path)
    assert "degrees" in refusal(path, units="m")
    assert len(read(path, crs="EPSG:26917")["xyz"]) == 20


def test_earth_centred_and_garbled_systems(tmp_path):
    assert "Earth-centred" in refusal(las_file(tmp_path / "a.las", vlrs=[wkt("EPSG:4978")]))
    path = las_file(tmp_path / "b.las", vlrs=[wkt('PROJCS["State plane, feet",GEOG')])
    assert "--units" in refusal(path)
    np.testing.assert_allclose(read(path, units="ft")["xyz"], scene() * FOOT)
