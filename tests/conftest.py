import json
import os
from pathlib import Path

import jax
import pytest

from jaxpc.__main__ import main
from tests.scenes import TINY, scene, write

jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session")
def shared():
    """The folder of real scans and yardsticks, for tests marked `real_data`."""
    return Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests share compiled programs with each other, and not with the user."""
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder = str(tmp_path_factory.mktemp("xla"))
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture
def jaxpc(capsys, tmp_path, monkeypatch):
    """Run a command in `tmp_path` and return its JSON result."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        main([*map(str, words), "--json"])
        out, run.messages = capsys.readouterr()
        return json.loads(out)

    return run


@pytest.fixture
def refusal(jaxpc):
    """Run a command that must fail, and return its message."""

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            jaxpc(*words)
        assert isinstance(stop.value.code, str)
        return stop.value.code

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed, name in enumerate(["train/a", "train/b", "val/c", "test/d"]):
        write(folder / f"{name}.laz", scene(seed))
    return folder


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """A small CorridorNet, trained on colour, intensity and shape."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    main(["train", "--data", str(data), "--workdir", str(folder), "--steps", "200", *TINY])
    return folder


@pytest.fixture(scope="session")
def model(run):
    from jaxpc import load

    return load(run)
