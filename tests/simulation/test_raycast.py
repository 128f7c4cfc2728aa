import numpy as np
import pytest

from jaxpc.simulation.raycast import MISS, cast
from jaxpc.simulation.solids import BALL, BOX, CYLINDER, Surface, joined, rods, solids, upright

PLAIN = Surface(1, (0.5, 0.5, 0.5), 0.5)
REACH = 8.0


def fire(scene, plane, pulses):
    to_unit, rng = np.linalg.inv(scene["axes"]), np.random.default_rng(0)
    return [row[0] for row in cast(scene, to_unit, np.zeros((1, 3)), plane[None].copy(), pulses, REACH, rng)]


def contains(solid, points):
    x, y, z = np.moveaxis(np.abs((points - solid["centre"]) @ np.linalg.inv(solid["axes"])), -1, 0)
    sizes = {
        BOX: np.max([x, y, z], 0),
        CYLINDER: np.maximum(np.hypot(x, y), z),
        BALL: np.hypot(np.hypot(x, y), z),
    }
    return sizes[solid["shape"]] <= 1


@pytest.mark.parametrize("seed", range(4))
def test_a_pulse_ends_on_a_surface_and_passes_through_nothing(seed):
    rng = np.random.default_rng(seed)
    made = [solids(n % 3, rng.uniform(-4, 4, 3), rng.normal(0, 0.6, (3, 3)), PLAIN) for n in range(60)]
    scene = joined([solid for solid in made if not contains(solid[0], np.zeros(3))])
    plane = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    struck, ranges, _ = fire(scene, plane, 60)

    angles, steps = np.arange(60) * 2 * np.pi / 60, np.linspace(0, REACH, 2001)
    rays = np.outer(np.cos(angles), plane[0]) + np.outer(np.sin(angles), plane[1])
    inside = np.any([contains(solid, rays[:, None] * steps[:, None]) for solid in scene], axis=0)
    assert not (inside & (steps < ranges[:, None])).any()
    hits = np.flatnonzero(struck != MISS)
    assert len(hits) > 10
    for hit in hits:
        around = np.outer([ranges[hit] - 1e-6, ranges[hit] + 1e-6], rays[hit])
        assert contains(scene[struck[hit]], around).tolist() == [False, True]


def test_incidence_on_a_wall_is_the_cosine_of_the_mirror_angle():
    struck, _, incidence = fire(upright(BOX, [3, 0, 0], [1, 5, 2], PLAIN), np.eye(3), 36)
    hit = np.flatnonzero(struck != MISS)
    assert len(hit) == 13
    np.testing.assert_allclose(incidence[hit], np.cos(np.radians(10 * hit)))


def test_foliage_lets_pulses_through_by_beers_law():
    leaves = upright(BOX, [3, 0, 0], [0.5, 0.3, 1], PLAIN._replace(free_path=1.0))
    struck, _, _ = fire(leaves, np.eye(3), 200_000)
    assert np.mean(struck[:2500] == MISS) == pytest.approx(np.exp(-1), abs=0.03)


@pytest.mark.parametrize("end", [(0, 0, 2), (0, 0, -2), (2, 0, 0), (1, -2, 3)])
def test_a_rod_is_round(end):
    axes = rods([0, 0, 0], end, 0.1, PLAIN)["axes"][0]
    np.testing.assert_allclose(axes @ axes.T, np.diag([0.01, 0.01, np.dot(end, end) / 4]), atol=1e-12)
