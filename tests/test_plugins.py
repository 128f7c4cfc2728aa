"""docs/extending.md, as written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.scenes import BUILDING, GROUND, positions, read, scene

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()


def python(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_an_outside_network_and_reader_train_export_and_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program, commands = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
    Path("my_lab.py").write_text(program)
    for seed, split in enumerate(["train", "val"]):
        points = scene(seed, at=(0, 0, 0))
        Path("scans", split).mkdir(parents=True)
        rows = np.column_stack([positions(points), points["intensity"], points["classification"]])
        rows.astype("f4").tofile(f"scans/{split}/a.rows")
    results = {}
    for line in commands.splitlines():
        done = python("-m", *shlex.split(line), "--json")
        assert done.returncode == 0, done.stderr
        results[line.split()[1]] = json.loads(done.stdout)
    assert results["eval"]["miou"] > 0.9
    known, labels = np.isin(points["classification"], [GROUND, BUILDING]), read(Path("labelled/a.laz"))
    assert np.mean(labels[known] == points["classification"][known]) == pytest.approx(
        results["eval"]["oa"], abs=1e-3
    )

    assert (
        python("-c", "import jaxpc, my_lab; assert jaxpc.load('my-model').network.width == 24").returncode
        == 0
    )
    refused = python("-m", "jaxpc", "eval", "my-model", "--data", "labelled")
    assert "no network is called 'my_net'" in refused.stderr
    assert "--plugin" in refused.stderr
