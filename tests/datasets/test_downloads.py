import dataclasses
import shutil

import pytest

from jaxpc import UserError
from jaxpc.config_files import load_config, override
from jaxpc.data.layouts import Download
from tests.datasets import handmade

SPLITS = ["valid", "train", "test", "train", "train", "test"]
WALL = {"wall_1": b"1 2 3 4 5 6\n"}


def areas(folder):
    for number in range(1, 7):
        handmade.room(folder / f"Area_{number}/office_1", WALL)
    return folder


def test_missing_tiles_of_every_split_are_named_before_any_work(tmp_path, refusal):
    names = handmade.railcloud(tmp_path / "rail", SPLITS)
    for row in (1, 2):
        (tmp_path / "rail/data" / names[row]).unlink()
    message = refusal("train", "--config", "railcloud.py", "--data", "rail")
    assert f"rail lacks {names[1]}, {names[2]}. " in message
    assert "simulate railway" in message
    assert not (tmp_path / "runs").exists()


def test_a_missing_archive_is_named_by_its_folder(tmp_path):
    handmade.railcloud(tmp_path, SPLITS * 10)
    shutil.rmtree(tmp_path / "data/ACQ_289_Lille_Don")
    with pytest.raises(UserError, match="and 5 more in ACQ_289_Lille_Don/cloud"):
        Download(load_config("railcloud.py").benchmark, tmp_path).check()


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("scan_manifest.csv", b",452,", b",453,", "has 452 points, but scan_manifest.csv says 453"),
        ("scan_manifest.csv", b"2,test", b"2,train", "disagree about"),
        ("scan_manifest.csv", b"2,test", b"2,tset", "row 4 is damaged"),
        ("scan_manifest.csv", b"point_count", b"points", "no column point_count"),
        ("scan_manifest.csv", b"2+000_2+050", b"0+000_0+050", "twice"),
        ("splits/test_ds.csv", b"5", b"6", "'6' is not one of the 6 rows"),
        ("splits/test_ds.csv", b"5", b"1", "twice"),
    ],
)
def test_railclouds_lists_must_be_sound(tmp_path, file, old, new, cause):
    handmade.railcloud(tmp_path, SPLITS)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes().replace(old, new))
    with pytest.raises(UserError, match=cause):
        Download(load_config("railcloud.py").benchmark, tmp_path).check()


def test_a_test_tile_that_is_cut_short_or_a_lost_index_stops_training(tmp_path, refusal):
    tile = tmp_path / "rail/data" / handmade.railcloud(tmp_path / "rail", SPLITS, lists=False)[2]
    tile.write_bytes(tile.read_bytes()[:-34])
    assert "cut short" in refusal("train", "--config", "railcloud.py", "--data", "rail")
    (tmp_path / "rail/scan_manifest.csv").unlink()
    assert "lacks scan_manifest.csv" in refusal("train", "--config", "railcloud.py", "--data", "rail")


def test_a_whole_line_can_be_held_out(tmp_path):
    names = handmade.railcloud(tmp_path, SPLITS)
    benchmark = override(load_config("railcloud.py"), ['benchmark.test=["ACQ_289_Lille_Don"]']).benchmark
    download = Download(benchmark, tmp_path / "data")  # the lists are one level up
    assert download.files("test") == [tmp_path / "data" / names[row] for row in (1, 3, 5)]
    assert download.files("train") == [tmp_path / "data" / names[4]]


def test_a_folder_inside_the_data_set_is_not_taken_for_all_of_it(tmp_path):
    handmade.railcloud(tmp_path, SPLITS, level="")
    benchmark = load_config("railcloud.py").benchmark
    assert Download(benchmark, tmp_path).holds("test")
    assert not Download(benchmark, tmp_path / "ACQ_289_Lille_Don").holds("test")


def test_training_on_everything_takes_in_the_validation_split(tmp_path):
    handmade.railcloud(tmp_path, SPLITS)
    download = Download(dataclasses.replace(load_config("railcloud.py").benchmark, validate=False), tmp_path)
    assert [len(download.files(split)) for split in ("train", "val", "test")] == [4, 0, 2]


def test_s3dis_names_its_missing_areas_and_rooms(tmp_path):
    root, benchmark = areas(tmp_path / "Stanford3dDataset_v1.2"), load_config("s3dis.py").benchmark
    Download(benchmark, tmp_path).check()
    assert Download(benchmark, tmp_path).shortfalls()[4] == "Area_5 has 1 of its 68 rooms"
    shutil.rmtree(root / "Area_5")
    shutil.rmtree(root / "Area_1/office_1/Annotations")
    handmade.put(root / "Area_2/Area_2_alignmentAngle.txt", b"## Room, angle\noffice_1 0\nWC_2 180\n")
    with pytest.raises(UserError, match=r"Area_1/office_1/Annotations, .*WC_2/Annotations, Area_5\."):
        Download(benchmark, tmp_path).check()


def test_two_versions_of_s3dis_are_never_chosen_between(tmp_path):
    for version in ("", "_Aligned_Version"):
        areas(tmp_path / f"Stanford3dDataset_v1.2{version}")
    with pytest.raises(UserError, match="Area_1 is there twice"):
        Download(load_config("s3dis.py").benchmark, tmp_path).check()


def test_the_six_folds_test_on_each_area_once(tmp_path):
    areas(tmp_path)
    for number in range(1, 7):
        download = Download(load_config(f"s3dis.py:area_{number}").benchmark, tmp_path)
        train, test = ([room.parent.name for room in download.files(split)] for split in ("train", "test"))
        assert test == [f"Area_{number}"]
        assert sorted(train + test) == [f"Area_{each}" for each in range(1, 7)]


def test_frames_need_their_images_and_the_mix_needs_s3dis(tmp_path):
    for folder, count in enumerate((22, 40, 5), 1):
        for number in range(1, count + 1):
            handmade.frame(tmp_path / f"potholes/dataset{folder}", number)
    alone, mixed = (load_config(name).benchmark for name in ("potholes.py", "potholes.py:with_s3dis"))
    download = Download(alone, tmp_path / "potholes")
    assert len(download.files("train") + download.files("test")) == 55
    with pytest.raises(UserError, match="lacks Area_1, Area_2"):
        Download(mixed, tmp_path / "potholes").check()
    areas(tmp_path / "s3dis/Stanford3dDataset_v1.2")
    assert len(Download(mixed, tmp_path / "potholes").files("test")) == 6
    assert (mixed.classes[1].name, mixed.classes[1].sources, mixed.classes[13].name) == (
        "floor",
        (67, 11),
        "pothole",
    )
    clone = handmade.frame(tmp_path / "potholes/stereo_pothole_datasets/dataset3", 1)
    with pytest.raises(UserError, match=r"01\.mat is there twice"):
        Download(alone, tmp_path / "potholes").check()
    clone.unlink()
    last = tmp_path / "potholes/dataset3/ptcloud/05.mat"
    last.write_bytes(last.read_bytes()[:-200])
    with pytest.raises(UserError, match=r"05\.mat cannot be read"):
        Download(alone, tmp_path / "potholes").check()
    (tmp_path / "potholes/dataset3/label/02.png").unlink()
    with pytest.raises(UserError, match=r"lacks dataset3/label/02\.png"):
        Download(alone, tmp_path / "potholes").check()
