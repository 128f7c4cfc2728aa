import numpy as np
import pytest
from pytest import approx

from tests.inventory.corridors import GROUND, POTHOLE, UTM, column, inventory, road

# The worst first: one beside the kerb, one on the crown and a cell's border, and one shallow.
HOLES = np.array([(1.2, 1.05, 0.3, 0.09), (5.0, 0.0, 0.45, 0.04), (3.0, -1.0, 0.25, 0.02)])
ROAD = road(*HOLES)
AREAS = np.pi * HOLES[:, 2] ** 2
VOLUMES = AREAS * HOLES[:, 3] / 2


def test_potholes_are_measured_against_a_sloping_cambered_road_across_files(tmp_path):
    found = inventory(tmp_path, ROAD[ROAD[:, 1] < 0], ROAD[ROAD[:, 1] >= 0])["potholes"]
    assert column(found, "severity") == ["high", "medium", "low"]
    assert column(found, "x") == approx(UTM[0] + HOLES[:, 0], abs=0.02)
    assert column(found, "area") == approx(AREAS, rel=0.05)
    assert column(found, "depth") == approx(HOLES[:, 3], abs=0.005)
    assert column(found, "volume") == approx(VOLUMES, rel=0.1)


@pytest.mark.parametrize("labelled_radius", [0.2, 0.4])
def test_the_volume_survives_labels_that_miss_the_rim(tmp_path, labelled_radius):
    points = road((3, -1, 0.3, 0.08))
    points[:, 3] = np.where(np.hypot(points[:, 0] - 3, points[:, 1] + 1) < labelled_radius, POTHOLE, GROUND)
    assert column(inventory(tmp_path, points)["potholes"], "volume") == approx([np.pi * 0.09 * 0.04], rel=0.1)


def test_strays_and_a_labelled_patch_of_sound_road_are_no_potholes(tmp_path):
    points = ROAD.copy()
    points[np.random.default_rng(0).random(len(points)) < 0.03, 3] = POTHOLE
    points[np.hypot(points[:, 0] - 1, points[:, 1] + 1) < 0.3, 3] = POTHOLE
    assert column(inventory(tmp_path, points)["potholes"], "volume") == approx(VOLUMES, rel=0.1)


def test_a_hidden_floor_shows_in_the_share_seen(tmp_path):
    points = road((3, -1, 0.4, 0.08))
    (found,) = inventory(tmp_path, points[np.hypot(points[:, 0] - 3, points[:, 1] + 1) > 0.25])["potholes"]
    assert found["seen"] == approx(1 - (0.23 / 0.4) ** 2, abs=0.08)
    assert found["area"] == approx(np.pi * 0.16, rel=0.05)
