"""The written bytes against each benchmark's published layout, without jaxpc's own readers."""

import codecs
import csv
import json
import re
import struct

import h5py
import laspy
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

from configs import oakland
from jaxpc.simulation import write_survey
from jaxpc.simulation.layouts import BENCHMARKS

S3DIS_CLASSES = "ceiling floor wall beam column window door table chair sofa bookcase board clutter"
S3DIS_TOP = "Stanford3dDataset_v1.2_Aligned_Version"


def written(folder, scene, layout, points, seed=0, overwrite=False):
    write_survey(scene, folder, points, seed, layout, overwrite)
    assert f"simulate {scene} --layout {layout}" in (folder / "SIMULATED.md").read_text()
    return folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_oakland_has_the_configs_files_and_every_class_in_each(tmp_path):
    benchmark = oakland.get_config().benchmark
    written(tmp_path, "street", "oakland", 14_000)
    assert set(names(tmp_path)) == {*benchmark.train, *benchmark.val, *benchmark.test, "SIMULATED.md"}
    for path in tmp_path.glob("*.xyz_label_conf"):
        assert path.read_text().startswith("#simulated")
        rows = np.loadtxt(path)
        assert rows.shape == (1000, 5)
        assert all(set(each.sources) & set(rows[:, 3]) for each in benchmark.classes)
        assert set(rows[:, 3]).difference(*(each.sources for each in benchmark.classes))


@pytest.mark.parametrize("points", [1000, 200_000])  # thinned, and longer than a section
def test_toronto3d(tmp_path, points):
    written(tmp_path, "street", "toronto3d", 4 * points)
    tiles = ["L001.ply", "L002.ply", "L003.ply", "L004.ply"]
    assert names(tmp_path) == ["Colors.xml", *tiles, "Mavericks_classes_9.txt", "SIMULATED.md"]
    record = np.dtype([("xyz", "<f8", 3), ("rgb", "u1", 3), ("scalars", "<f4", 4)])
    for tile in tiles:
        header, body = (tmp_path / tile).read_bytes().split(b"end_header\n", 1)
        assert re.search(b"comment .*simulated", header)
        assert [line for line in header.decode().splitlines() if not line.startswith("comment")] == [
            "ply",
            "format binary_little_endian 1.0",
            f"element vertex {points}",
            *(f"property double {name}" for name in "xyz"),
            *(f"property uchar {name}" for name in ("red", "green", "blue")),
            *(f"property float scalar_{name}" for name in ("Intensity", "GPSTime", "ScanAngleRank", "Label")),
        ]
        assert len(body) == 43 * points
        rows = np.frombuffer(body, record)
        intensity, label = rows["scalars"][:, 0], rows["scalars"][:, 3]
        assert (np.abs(rows["xyz"] - [627_300, 4_842_000, 140]) < [200, 1000, 50]).all()
        assert set(np.unique(label)) == set(range(9))
        assert np.isnan(intensity).any() == np.isinf(intensity).any() == (tile == "L003.ply")
        assert 50 < intensity[np.isfinite(intensity)].max() <= 255


@pytest.fixture(scope="module")
def railcloud(tmp_path_factory):
    folder = written(tmp_path_factory.mktemp("railcloud"), "railway", "railcloud", 48_000)
    with (folder / "scan_manifest.csv").open(encoding="utf-8-sig") as stream:
        return folder, list(csv.DictReader(stream))


def test_railclouds_tiles_are_what_its_manifest_says(railcloud):
    folder, rows = railcloud
    assert len(names(folder / "data")) == 8
    assert sorted(folder / row["laz_relative_path"] for row in rows) == sorted(folder.rglob("*.laz"))
    for row in rows:
        path = folder / row["laz_relative_path"]
        assert re.fullmatch(r"data/(ACQ_\w+)/cloud/\1_F_\d\+\d{3}_\d\+\d{3}\.laz", row["laz_relative_path"])
        assert (path.parent.with_name("info") / f"{path.stem}_info.txt").is_file()
        raw, las = path.read_bytes(), laspy.read(path)
        assert (raw[24], raw[25], raw[104], raw[105]) == (1, 2, 0x80 | 3, 34)  # 1.2, compressed format 3
        assert raw[26:58].startswith(b"simulated")
        assert struct.unpack_from("<3d", raw, 131) == (0.001, 0.001, 0.001)
        assert len(las) == int(row["point_count"]) == 3000
        bounds = [[float(row[f"{end}_{axis}"]) for axis in "xyz"] for end in ("min", "max")]
        np.testing.assert_allclose(bounds, [las.xyz.min(0), las.xyz.max(0)], rtol=0, atol=1e-4)
        assert ((las.xyz > [1_618_329, 9_205_048, -67]) & (las.xyz < [1_760_331, 9_314_961, 240])).all()
        counts = {str(code): n for code, n in enumerate(np.bincount(las.classification)) if n}
        assert json.loads(row["classification_histogram"]) == counts
        z, labels = las.xyz[:, 2], np.array(las.classification)
        above_rails = z - np.median(z[labels == 5])
        assert above_rails.min() < -15 < 40 < above_rails.max()  # strays
        assert above_rails[labels == 7].min() > 4.5  # 7 is wire, not noise
        assert np.median(above_rails[labels == 1]) < 0


def test_railclouds_split_files_agree_with_its_manifest(railcloud):
    folder, rows = railcloud
    assert (folder / "scan_manifest.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"scan_index,")
    listed = (folder / "splits/laz_files.csv").read_text().splitlines()
    assert [f"data\\{line}".replace("\\Nuage\\", "\\cloud\\").split("\\") for line in listed] == [
        row["laz_relative_path"].split("/") for row in rows
    ]
    for split, count in [("valid", 2), ("test", 2), ("train", 12)]:
        numbers = [int(line) for line in (folder / f"splits/{split}_ds.csv").read_text().splitlines()]
        assert sorted(numbers) == [int(row["scan_index"]) for row in rows if row["split"] == split]
        assert len(numbers) == count
        codes = {int(code) for n in numbers for code in json.loads(rows[n]["classification_histogram"])}
        assert codes == set(range(9))
    assert numbers != sorted(numbers)


@pytest.fixture(scope="module")
def s3dis(tmp_path_factory):
    return written(tmp_path_factory.mktemp("s3dis"), "rooms", "s3dis", 24_000) / S3DIS_TOP


def test_s3dis_has_every_class_in_each_area_and_rooms_that_are_their_objects(s3dis):
    assert names(s3dis) == [f"Area_{n}" for n in range(1, 7)]
    for area in s3dis.iterdir():
        found = {path.name.split("_")[0] for path in area.glob("*/Annotations/*.txt")}
        assert found - {"stairs"} == set(S3DIS_CLASSES.split())
        assert len(list(area.glob("*/Annotations"))) == 2
        parts = {path.stem: np.loadtxt(path, ndmin=2) for path in area.glob("office_1/Annotations/*.txt")}
        whole = np.loadtxt(area / "office_1/office_1.txt")
        assert whole.shape == (2000, 6)
        assert sorted(whole.tolist()) == sorted(np.vstack(list(parts.values())).tolist())
        assert np.abs(parts["floor_1"][:, 2]).max() < 0.05 < 2.5 < parts["ceiling_1"][:, 2].min()
        assert 100 < whole[:, 3:].max() <= 255


def test_s3dis_has_its_faults_and_no_others(s3dis):
    files = {path.as_posix(): text for path, text in contents(s3dis).items()}
    line = re.compile(rb"(-?\d+\.\d{3} ){3}\d+(\.000000)? \d+(\.000000)? \d+(\.000000)?")
    damaged = {
        name: bad
        for name, text in files.items()
        if name.endswith(".txt") and (bad := [row for row in text.splitlines() if not line.fullmatch(row)])
    }
    assert damaged.keys() == {"Area_5/hallway_6/Annotations/ceiling_1.txt", "Area_3/hallway_2/hallway_2.txt"}
    (bad,) = damaged["Area_5/hallway_6/Annotations/ceiling_1.txt"]
    assert b" 185\x00187 " in bad
    assert line.fullmatch(bad.replace(b"\0", b" "))
    assert {"Area_5/hallway_6/Annotations/stairs_1.txt", "Area_1/.DS_Store"} < files.keys()
    assert names(s3dis / "Area_6/copyRoom_1") == ["Annotations", "copy_Room_1.txt"]
    assert {b".000000" in text for name, text in files.items() if "Annotations" in name} == {True, False}


def test_scanobjectnn(tmp_path):
    top = written(tmp_path, "objects", "scanobjectnn", 45 * 2048) / "h5_files"
    endings = ["", "_augmented25_norot", "_augmented25rot", "_augmentedrot", "_augmentedrot_scale75"]
    variants = [("main_split_nobg", ""), *(("main_split", ending) for ending in endings)]
    assert len(list(top.rglob("*.h5"))) == 12
    for split, each_class in [("training", 2), ("test", 1)]:
        with h5py.File(top / f"main_split/{split}_objectdataset.h5") as file:
            objects = file["label"][()]
        assert np.bincount(objects).tolist() == [each_class] * 15
        for folder, ending in variants:
            with h5py.File(top / folder / f"{split}_objectdataset{ending}.h5") as file:
                data, label, mask = (file[key][()] for key in ("data", "label", "mask"))
                assert "simulated" in file.attrs["comment"]
            np.testing.assert_array_equal(label, np.repeat(objects, 3 if ending else 1))
            assert (data.shape, data.dtype, mask.shape) == ((len(label), 2048, 3), np.float32, data.shape[:2])
            assert set(np.unique(mask)) == ({0, 1, 2} if "nobg" in folder else {-1, 0, 1, 2})
            table, parts = data[label == 9][0], mask[label == 9][0]
            assert table[parts == 0, 1].std() < 0.03  # its top is level
            assert not ending or not np.array_equal(data[0], data[1])
            assert ending or table[parts == 0, 1].mean() > table[parts == 1, 1].mean() + 0.2  # over its legs


def test_potholes(tmp_path):
    written(tmp_path, "potholes", "potholes", 150_000)
    for folder, count in [("dataset1", 22), ("dataset2", 40), ("dataset3", 5)]:
        for kind, suffix in [("ptcloud", "mat"), ("disp", "mat"), ("label", "png"), ("rgb", "png")]:
            assert names(tmp_path / folder / kind) == [f"{n:02d}.{suffix}" for n in range(1, count + 1)]
        for n in range(1, count + 1):
            stored = loadmat(tmp_path / folder / f"ptcloud/{n:02d}.mat")
            label, rgb = (Image.open(tmp_path / folder / kind / f"{n:02d}.png") for kind in ("label", "rgb"))
            assert b"simulated" in stored["__header__"]
            assert "simulated" in label.text["Comment"]
            xyz, colours = stored["xyzPoints"], np.array(label)
            assert xyz.shape == colours.shape == np.array(rgb).shape
            assert loadmat(tmp_path / folder / f"disp/{n:02d}.mat")["disp"].shape == xyz.shape[:2]
            assert np.unique(colours.reshape(-1, 3), axis=0).tolist() == [[0, 0, 0], [153, 0, 0]]
            assert np.isinf(xyz).any()
            assert (xyz[..., 2] <= 0).any()
            valid, hole = np.isfinite(xyz).all(2) & (xyz[..., 2] > 0), colours.any(2)
            road = xyz[valid & ~hole]
            assert 1000 < road[:, 2].min() < road[:, 2].max() - 400 < 3000  # millimetres, and tilted
            normal = np.linalg.svd(road - road.mean(0), full_matrices=False)[2][2]
            sunk = (xyz[valid & hole] - road.mean(0)) @ normal * np.sign(normal[2])
            assert 5 < sunk.mean() < 130


@pytest.mark.slow
def test_more_points_give_more_tiles_and_rooms(tmp_path):
    assert len(list(written(tmp_path / "a", "railway", "railcloud", 1_000_000).rglob("*.laz"))) == 32
    written(tmp_path / "b", "rooms", "s3dis", 900_000)
    assert names(tmp_path / "b" / S3DIS_TOP / "Area_5") == ["hallway_6", "office_1", "office_2"]


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_overwriting_gives_the_files_of_the_new_seed_alone(tmp_path, name):
    scene, points = BENCHMARKS[name].scene, BENCHMARKS[name].least_points
    old = contents(written(tmp_path / "a", scene, name, points, seed=1))
    new = contents(written(tmp_path / "a", scene, name, points, seed=2, overwrite=True))
    assert new == contents(written(tmp_path / "b", scene, name, points, seed=2))
    assert sum(old.get(path) != data for path, data in new.items()) > len(new) / 3
