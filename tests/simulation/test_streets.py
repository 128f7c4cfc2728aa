import numpy as np
import pytest
from scipy.spatial import KDTree

from jaxpc.simulation import STREET_CLASSES, street
from jaxpc.simulation.materials import CABLE, POLE, ROAD, VEGETATION
from jaxpc.simulation.powerline import catenary
from jaxpc.simulation.streets import Street


def scan(points, seed):
    return np.concatenate(list(street(points, seed)))


def xyz(points, code):
    return np.column_stack([points[axis][points["classification"] == code] for axis in "xyz"])


@pytest.fixture(scope="module")
def scans():
    return [scan(200_000, seed) for seed in range(10)]


def test_a_short_scan_is_the_start_of_a_long_one(scans):
    np.testing.assert_array_equal(scan(150_001, 0), scans[0][:150_001])


def test_an_endless_scan_comes_in_small_chunks():
    assert 0 < len(next(street(10**15, 0))) < 250_000


def test_200_000_points_are_some_tens_of_metres_with_every_class(scans):
    for points in scans:
        assert len(points) == 200_000
        assert set(np.unique(points["classification"])) == set(STREET_CLASSES) == {11, 5, 6, 14, 15, 64}
        assert (np.diff(points["gps_time"]) > 0).all()
        assert 40 < np.linalg.norm(xyz(points, ROAD)[-1000:].mean(0) - xyz(points, ROAD)[:1000].mean(0)) < 70


@pytest.mark.parametrize("code", [POLE, CABLE])
def test_poles_and_cables_are_rare(scans, code):
    assert 0.001 < np.mean([points["classification"] == code for points in scans]) < 0.003


def test_pole_points_lie_on_the_scenes_poles(scans):
    for seed, points in enumerate(scans):
        poles = map(Street(seed).pole, range(-1, 3))
        off_axis = np.min(
            [np.linalg.norm(np.cross(xyz(points, POLE) - p.foot, p.axis), axis=1) for p in poles], 0
        )
        assert np.median(off_axis) < 0.13
        assert off_axis.max() < 0.9  # the end of a cross-arm


def test_cables_pass_through_crowns(scans):
    gaps = [KDTree(xyz(points, VEGETATION)).query(xyz(points, CABLE))[0] for points in scans]
    assert 0.05 < np.mean(np.concatenate(gaps) < 0.5) < 0.5


def test_density_falls_with_range(scans):
    track = Street(0).route.at(np.arange(-30, 90, 0.1), -1.0)
    away = KDTree(track).query(xyz(scans[0], ROAD))[0]
    near, middle, far = np.histogram(away, [0, 2, 4, 6])[0]
    assert near > 1.5 * middle > 2.25 * far


def test_colour_and_intensity_do_not_give_the_class_away(scans):
    def balanced(streets):
        points, rng = np.concatenate(streets), np.random.default_rng(0)
        chosen = np.concatenate(
            [rng.choice(points[points["classification"] == c], 500) for c in STREET_CLASSES]
        )
        return np.column_stack([chosen[name] for name in ("red", "green", "blue", "intensity")]), chosen[
            "classification"
        ]

    (known, labels), (unknown, truth) = balanced(scans[:7]), balanced(scans[7:])
    assert np.mean(labels[KDTree(known).query(unknown)[1]] == truth) < 0.45


def test_a_cable_meets_its_fixings_and_sags():
    start, end = np.array([5.0, 5, 10]), np.array([29.0, 37, 12])
    vertices = catenary(start, end, sag=0.8)
    np.testing.assert_allclose(vertices[[0, -1]], [start, end])
    np.testing.assert_allclose(vertices[len(vertices) // 2], [17, 21, 10.2], atol=0.005)
