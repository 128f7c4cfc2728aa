import tarfile

import numpy as np
import pytest

from tests.scenes import TINY, read

pytestmark = pytest.mark.real_data


def test_oakland_as_published_and_its_laz_copies_agree(jaxpc, shared, tmp_path):
    with tarfile.open(shared / "data/oakland_original.tar.xz") as archive:
        archive.extractall(tmp_path / "text", filter="data")
    jaxpc(
        "train",
        "--config",
        "oakland.py",
        "--model",
        "corridor_net",
        "--data",
        "text",
        "--workdir",
        "run",
        "--steps",
        300,
        *TINY,
    )
    published, copies = jaxpc("eval", "run"), jaxpc("eval", "run", "--data", shared / "data/oakland")
    assert published["miou"] > 0.45
    assert published["class_points"] == copies["class_points"]
    assert published["miou"] == pytest.approx(copies["miou"], abs=0.005)

    jaxpc("predict", "run", shared / "data/oakland/val/part3_aj.laz", "--output", "out.laz")
    assert set(np.unique(read(tmp_path / "out.laz"))) == {2, 5, 6, 14, 15, 64}
