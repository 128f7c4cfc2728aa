import pytest

from jaxpc import io
from jaxpc.data.files import expand
from jaxpc.data.summary import summarise
from jaxpc.data.survey import Layout
from tests.scenes import UTM, scene, write


def names(folder):
    return [path.as_posix() for path in expand([folder]).values()]


def test_notes_and_hidden_files_are_left_out_but_bad_point_files_are_not(tmp_path):
    write(tmp_path / "a.laz", scene(0))
    (tmp_path / "._a.laz").write_bytes(b"resource fork")
    (tmp_path / "readme.txt").write_text("Flown on a Tuesday.\n")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "short.csv").write_text("1,2\n3,4\n")
    assert names(tmp_path) == ["a.laz", "empty.txt", "short.csv"]


def test_linked_folders_are_entered_once(tmp_path):
    write(tmp_path / "elsewhere/a.laz", scene(0))
    (tmp_path / "data").mkdir()
    try:
        (tmp_path / "data/val").symlink_to(tmp_path / "elsewhere")
        (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "data")
    except OSError:
        pytest.skip("this user may not make links")
    assert names(tmp_path / "data") == ["val/a.laz"]


def test_a_stray_point_does_not_part_neighbours(tmp_path):
    west, east = scene(0), scene(1, at=(UTM[0] + 30, *UTM[1:]))
    east["x"][0] = east["y"][0] = 0
    paths = [write(tmp_path / f"{number}.ply", points) for number, points in enumerate([west, east])]
    assert Layout([summarise(io.open_points(path)) for path in paths], 0.1).lenders == {0: [1], 1: [0]}
