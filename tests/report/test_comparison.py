import numpy as np
import pytest
from PIL import Image, ImageColor

from jaxpc.report import Sample, draw_comparison
from jaxpc.report.colouring import WRONG, class_colours
from jaxpc.report.comparison import GAP, HEADER, LEGEND_ROW
from jaxpc.report.render import render
from jaxpc.report.sample import framed

NAMES = ["road", "pole"]
UTM = np.array([5e5, 5e6, 100])


def road_with_pole(scale=1.0):
    rng = np.random.default_rng(0)
    xyz = np.vstack([rng.random((5000, 3)) * [10, 40, 0], np.linspace([5, 20, 0], [5, 20, 6], 40)])
    truth = (xyz[:, 2] > 0).astype(int)
    return Sample("a.laz", UTM + scale * xyz, truth, np.zeros_like(truth))


def panels_with(colour, path):
    image = np.asarray(Image.open(path).convert("RGB"))[HEADER : -GAP - LEGEND_ROW]
    found = (image == ImageColor.getrgb(colour)).all(axis=2)
    return [bool(panel.sum() > 20) for panel in np.array_split(found, 3, axis=1)]


@pytest.mark.parametrize("scale", [0.02, 10])
def test_a_missed_pole_shows_in_truth_and_errors_despite_stray_points(tmp_path, scale):
    sample = road_with_pole(scale)
    sample.xyz[:3] = [[0, 0, 0], [np.nan, 0, 0], UTM + np.array([0, 0, 9000])]
    draw_comparison(tmp_path / "a.png", sample, NAMES, "title")
    assert panels_with(class_colours(NAMES)[1], tmp_path / "a.png") == [True, False, False]
    assert panels_with(WRONG, tmp_path / "a.png") == [False, False, True]


def test_framing_turns_the_main_axis_to_x_and_keeps_a_lone_pole():
    np.testing.assert_allclose(np.ptp(framed(road_with_pole()).xyz, axis=0), [40, 10, 6], atol=0.5)


def test_the_nearer_of_two_layers_is_drawn():
    layer = np.mgrid[:60, :60, :1].reshape(3, -1).T / 60
    xyz = np.vstack([layer + np.array([0, 0, 0.05]), layer])
    shown = render(xyz, np.zeros(len(xyz), int), 200)[0].shown
    assert np.mean(shown[shown >= 0] < len(layer)) > 0.7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("points", [0, 1, 2, 400])
def test_odd_names_and_few_points_are_drawn(tmp_path, points):
    names = [r"$\notmath{$", "_hidden", "電柱", "bad\udcff\0", "long " * 50, *map(str, range(35))]
    labels = np.arange(points) % 41 - 1
    sample = Sample(names[3], np.random.default_rng(0).random((points, 3)), labels, labels.clip(0))
    draw_comparison(tmp_path / "a.png", sample, names, names[0])
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_colours_are_distinct_and_natural_where_a_name_is_familiar():
    colours = class_colours(["High_Vegetation", "street", "tree", *[f"car {n}" for n in range(37)]])
    assert len(set(colours)) == 40
    assert [np.argmax(ImageColor.getrgb(colour)) == 1 for colour in colours[:3]] == [True, False, True]
