import numpy as np
import pytest
import shapely

from jaxpc.simulation import SURVEYS
from jaxpc.simulation.potholes import BrokenRoad
from tests.scenes import positions


@pytest.mark.parametrize("seed", range(3))
def test_a_potholes_stated_sizes_are_those_that_plumb_lines_find(seed):
    for hollow in BrokenRoad(seed).section(0).hollows[:2]:
        side = np.linspace(-hollow.extent, hollow.extent, 70)
        plan = np.stack(np.meshgrid(side, side, [0]), -1).reshape(-1, 3)
        depths = hollow.further(hollow.centre + plan, np.tile([0.0, 0, -1], (len(plan), 1)))
        pixel = (side[1] - side[0]) ** 2
        assert pixel * np.sum(depths > 0) == pytest.approx(hollow.area, rel=0.02)
        assert shapely.Polygon(hollow.outline()).area == pytest.approx(hollow.area, rel=0.02)
        assert pixel * depths.sum() == pytest.approx(hollow.volume, rel=0.01)
        assert depths.max() == pytest.approx(hollow.depth, rel=0.01)


def test_pothole_points_lie_inside_the_rims_and_as_deep_as_the_hollows():
    points, scene = next(SURVEYS["potholes"].scan(200_000, 1)), BrokenRoad(1)
    xyz, labelled = positions(points), points["classification"] == 65
    for hollow in scene.section(0).hollows[1:3]:
        rim = shapely.Polygon(hollow.outline())
        assert labelled[shapely.contains_xy(rim.buffer(-0.025), xyz[:, :2])].all()
        assert not labelled[shapely.contains_xy(rim.buffer(0.2) - rim.buffer(0.025), xyz[:, :2])].any()
        own = xyz[labelled & shapely.contains_xy(rim, xyz[:, :2])]
        sunk = (scene.roadway.at(*scene.route.locate(own)) - own)[:, 2]
        misfit = sunk - hollow.further(own, np.tile([0.0, 0, -1], (len(own), 1)))
        assert len(own) > 30
        assert abs(misfit.mean()) < 0.003
        assert misfit.std() < 0.01
