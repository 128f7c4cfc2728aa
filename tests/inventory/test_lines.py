"""Poles, spans and clearances."""

import numpy as np
import pytest
from pytest import approx

from jaxpc.inventory.catenary import Catenary
from tests.inventory.corridors import (
    BUILDING,
    CABLE,
    GROUND,
    POLE,
    POTHOLE,
    UTM,
    VEGETATION,
    box,
    column,
    inventory,
    labelled,
    pole,
    power_line,
    wire,
)

LINE = power_line()
X, Y, Z, CODE = LINE.T
SAGS = approx([0.6, 0.6, 0.8, 0.8, 1.0, 1.0], abs=0.02)


def lowest_of_first_span(found):
    return max((span for span in found["spans"] if span["x"] < UTM[0] + 30), key=lambda span: span["sag"])


def test_poles_and_spans_are_measured(tmp_path):
    found = inventory(tmp_path, LINE)
    poles, spans = found["poles"], found["spans"]
    assert column(poles, "x") == approx(UTM[0] + np.array([0, 30, 60]), abs=0.02)
    assert column(poles, "y") == approx([UTM[1]] * 3, abs=0.02)
    assert column(poles, "height") == approx([9, 9, 10], abs=0.05)
    assert column(poles, "lean_deg") == approx([0, 2, 0], abs=0.2)
    assert sorted(column(spans, "sag")) == SAGS
    assert sorted(column(spans, "ground_clearance")) == approx([6.5, 6.5, 7.9, 7.9, 8.1, 8.1], abs=0.03)
    assert [{span["from_pole"], span["to_pole"]} for span in spans] == 3 * [{"P1", "P2"}] + 3 * [{"P2", "P3"}]
    assert not any(column(poles + spans, "doubts"))

    low, curve = lowest_of_first_span(found), wire(0, 30, 0.2, 7.5, 1.0, per_metre=50)[:, :3]
    gaps = np.linalg.norm(curve[:, None] - LINE[CODE == VEGETATION, :3], axis=2).min(1)
    assert low["vegetation_clearance"] == approx(gaps.min(), abs=0.03)
    assert low["vegetation_x"] - UTM[0] == approx(curve[gaps.argmin(), 0], abs=0.5)
    assert low["ground_x"] - UTM[0] == approx(15, abs=2.5)
    assert low["length"] == approx(np.hypot(30, 1.2) + 8 / 3 / 30, abs=0.05)


def test_file_borders_and_the_order_of_points_change_nothing(tmp_path):
    whole, mixed = inventory(tmp_path, LINE), np.random.default_rng(0).permutation(LINE)
    tiled = inventory(tmp_path, *(mixed[np.digitize(mixed[:, 0], [12, 30]) == n] for n in (2, 0, 1)))
    for kind in ("poles", "spans"):
        for one, other in zip(whole[kind], tiled[kind], strict=True):
            assert {**one, "file": ""} == approx({**other, "file": ""}, abs=0.002)
    assert column(tiled["poles"], "file")[::2] == ["1.las", "0.las"]


def test_gaps_are_bridged_and_show_in_the_share_seen(tmp_path):
    hidden = ((CODE == CABLE) & (X > 6) & (X < 23)) | ((CODE == POLE) & (X < 1) & (Z > 2) & (Z < 5))
    found = inventory(tmp_path, LINE[~hidden])
    assert sorted(column(found["spans"], "sag")) == SAGS
    assert column(found["spans"], "seen") == approx(3 * [13 / 30] + 3 * [1], abs=0.07)
    assert column(found["poles"], "seen") == approx([2 / 3, 1, 1], abs=0.07)


@pytest.mark.parametrize(
    ("start", "end", "clearance"),
    [(-9, 99, None), (11, 19, None), (17, 40, None), (2, 6, approx(6.5, abs=0.03))],
)
def test_a_clearance_that_may_be_over_unseen_ground_is_null(tmp_path, start, end, clearance):
    low = lowest_of_first_span(inventory(tmp_path, LINE[~((CODE == GROUND) & (start < X) & (end > X))]))
    assert low["ground_clearance"] == clearance
    assert ("unseen ground" in low["doubts"]) == (clearance is None)
    assert low["ground_seen"] < 0.95


@pytest.mark.parametrize("seed", range(2))
def test_strays_make_no_asset_and_change_no_clearance(tmp_path, seed):
    rng = np.random.default_rng(seed)
    points = np.vstack([LINE, box(30_000, (0, 4, 0), (60, 4, 9), BUILDING)])
    stray = rng.random(len(points)) < 0.04
    points[stray, 3] = rng.choice([GROUND, VEGETATION, POLE, CABLE, POTHOLE], stray.sum())
    found = inventory(tmp_path, points)
    assert column(found["poles"], "height") == approx([9, 9, 10], abs=0.05)
    assert sorted(column(found["spans"], "sag")) == SAGS
    assert lowest_of_first_span(found)["ground_clearance"] == approx(6.5, abs=0.03)
    assert min(column(found["spans"], "vegetation_clearance")) > 1.4
    assert not found["potholes"]


def test_leaves_labelled_as_ground_lower_no_clearance_but_a_bridge_does(tmp_path):
    bush = box(8000, (14, -1, 1), (17, 1, 5), VEGETATION)
    bush[::20, 3] = GROUND
    spans = inventory(tmp_path, np.vstack([LINE, bush, box(3000, (43, -4, 3), (47, 4, 3), GROUND)]))["spans"]
    assert sorted(column(spans, "ground_clearance")) == approx([3.5, 4.9, 5.1, 6.5, 7.9, 8.1], abs=0.03)


@pytest.mark.parametrize(("as_vegetation", "poles"), [(0, 4), (200, 3)])
def test_a_trunk_partly_labelled_as_pole_is_no_pole_but_a_post_under_a_tree_is(
    tmp_path, as_vegetation, poles
):
    trunk = pole(45, -3, height=3.5)
    trunk[:as_vegetation, 3] = VEGETATION
    found = inventory(tmp_path, np.vstack([LINE, trunk, box(2000, (43, -5, 3.5), (47, -1, 6), VEGETATION)]))
    assert len(found["poles"]) == poles


def test_lines_mislabelled_on_a_wall_are_no_assets(tmp_path):
    wall = box(60_000, (0, 4, 0), (20, 4, 9), BUILDING)
    lines = [wire(0, 20, 3.9, 6, 0, per_metre=8), pole(10, 4, radius=0.02)[::3]]
    found = inventory(tmp_path, np.vstack([LINE, wall, *lines]))
    assert (len(found["poles"]), len(found["spans"])) == (3, 6)


def test_a_wire_without_its_pole_ends_where_it_was_last_seen(tmp_path):
    spans = inventory(tmp_path, LINE[X < 50])["spans"][3:]
    assert column(spans, "length") == approx([20] * 3, abs=0.4)
    assert all("an end on no pole" in doubts for doubts in column(spans, "doubts"))


def test_a_pole_that_ends_below_its_wires_is_doubted(tmp_path):
    poles = inventory(tmp_path, LINE[~((CODE == POLE) & (X < 1) & (Z > 7.5))])["poles"]
    assert column(poles, "doubts") == ["a wire above its top", "", ""]


def test_a_taut_wire_is_cut_at_the_poles_it_touches_and_no_others(tmp_path):
    poles = [pole(0), pole(15, 1.5), pole(30), pole(60)]
    spans = inventory(tmp_path, np.vstack([LINE[CODE == GROUND], *poles, wire(0, 60, -0.2, 8, 0)]))["spans"]
    assert column(spans, "length") == approx([30, 30], abs=0.1)


def test_a_lattice_tower_is_one_pole_and_holds_a_long_sparse_span(tmp_path):
    up, side, face = np.random.default_rng(0).uniform([0, -1, 0], [30, 1, 4], (6000, 3)).T
    plan = (3 - up / 12) * (1 + 1j * side) * 1j ** np.floor(face)
    towers = [labelled(np.column_stack([x + plan.real, plan.imag, up]), POLE) for x in (0, 250)]
    wires = [wire(0, 250, y, 26, 8, per_metre=1) for y in (-2, 2)]
    found = inventory(tmp_path, np.vstack([box(9000, (-9, -8, 0), (259, 8, 0), GROUND), *towers, *wires]))
    assert column(found["poles"], "height") == approx([30, 30], abs=0.2)
    assert column(found["spans"], "sag") == approx([8, 8], abs=0.05)
    assert column(found["spans"], "ground_clearance") == approx([18, 18], abs=0.05)


def test_a_deep_catenary_is_fitted_where_a_parabola_would_not_do():
    stations = np.linspace(-100, 250, 200)
    points = UTM + np.column_stack([0.6 * stations, 0.8 * stations, 400 * np.cosh(stations / 400)])
    curve = Catenary.fit(points)
    assert np.abs(np.polyval(np.polyfit(stations, points[:, 2], 2), stations) - points[:, 2]).max() > 0.1
    assert curve.distances(points).max() < 0.003
    assert curve.length == approx(400 * (np.sinh(250 / 400) + np.sinh(100 / 400)), abs=0.01)
