import numpy as np
from scipy.spatial import KDTree

from jaxpc.io.scenes import OBJECT_CODES
from jaxpc.simulation.materials import GREY, surface
from jaxpc.simulation.rooms import rooms
from jaxpc.simulation.solids import boxes
from jaxpc.simulation.specimens import Cut, specimens
from jaxpc.simulation.tripod import pan
from tests.scenes import positions


def test_a_tripod_sees_the_near_face_of_a_box_along_its_headings():
    rng, station = np.random.default_rng(0), np.array([1.0, 2, 1])
    box = boxes((-2, 4, 5, 6, 0, 3), surface(rng, 7, GREY))
    x, y, z = (positions(pan(box, station, np.radians([60.0, 100]), 360, rng)) - station).T
    np.testing.assert_allclose(y, 3, atol=0.03)
    assert set(np.degrees(np.arctan2(y, x)).round(3)) == {60, 100}
    np.testing.assert_allclose([z.min(), z.max()], [-1, 2], atol=0.1)


def test_a_rooms_classes_are_at_their_heights_and_its_ceiling_is_evenly_covered():
    office, start_of_next = rooms(50_100, 4)
    assert (len(office), len(start_of_next)) == (50_000, 100)
    assert office["x"].max() + 2 < start_of_next["x"].min()
    heights = {
        name: np.median(office["z"][office["classification"] == code]) for name, code in OBJECT_CODES.items()
    }
    upwards = [heights[name] for name in ("floor", "chair", "table", "board", "beam", "ceiling")]
    assert upwards == sorted(upwards)
    ceiling = positions(office[office["classification"] == OBJECT_CODES["ceiling"]])
    crowds = KDTree(ceiling).query_ball_point(ceiling, 0.25, return_length=True)
    assert crowds.max() < 2.5 * np.median(crowds)  # no knot above a tripod


def test_objects_of_a_class_resemble_each_other_more_than_others():
    def outline(specimen):
        xyz, _ = specimen.cut(Cut(background=False))
        plan = np.sqrt(np.linalg.eigvalsh(np.cov(xyz[:, :2].T)))
        return [*np.log([*plan, np.ptp(xyz[:, 2])]), *np.histogram(xyz[:, 2], 5)[0] / len(xyz) * 3]

    made = list(specimens(60, 0))
    outlines, labels = np.array([outline(each) for each in made]), np.array([each.label for each in made])
    assert np.mean(labels[KDTree(outlines).query(outlines, 2)[1][:, 1]] == labels) > 0.7
