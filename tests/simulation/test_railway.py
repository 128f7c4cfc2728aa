import numpy as np
import pytest
from scipy.spatial import KDTree

from jaxpc.simulation import SURVEYS
from jaxpc.simulation.railway import Railway
from tests.scenes import positions


@pytest.fixture(scope="module", params=range(3))
def scanned(request):
    points = np.concatenate(list(SURVEYS["railway"].scan(200_000, request.param)))
    return Railway(request.param), positions(points), points["classification"]


def test_200_000_points_have_every_class(scanned):
    assert set(np.unique(scanned[2])) == set(SURVEYS["railway"].classes) == {2, 5, 6, 10, 14, 15, 66, 67}


def test_rails_are_two_tracks_of_standard_gauge_above_the_ballast(scanned):
    scene, xyz, codes = scanned
    rails = xyz[codes == 10]
    stations, offsets = scene.route.locate(rails)
    misses = np.abs(offsets[:, None] - [-2.65, -1.15, 1.15, 2.65])
    assert misses.min(1).max() < 0.11
    assert np.bincount(misses.argmin(1), minlength=4).min() > 300
    assert np.quantile((rails - scene.route.at(stations))[:, 2], 0.9) == pytest.approx(0.18, abs=0.015)


def test_wire_points_lie_on_the_true_spans_or_on_droppers(scanned):
    scene, xyz, codes = scanned
    spans = [asset for n in range(-1, 2) for asset in scene.section(n).assets if asset.kind == "spans"]
    close = np.vstack([np.linspace(span.shape[:-1], span.shape[1:], 100).reshape(-1, 3) for span in spans])
    distances = KDTree(close).query(xyz[codes == 14])[0]
    assert len(spans) == 18
    assert 0.9 < np.mean(distances < 0.04) < 1
    assert distances.max() < 0.7


def test_gates_are_in_one_section_of_eight():
    scene = Railway(0)
    assert [n for n in range(-1, 10) if 67 in scene.section(n).solids["code"]] == [0, 8]
