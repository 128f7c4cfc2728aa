"""Runs as a cluster treats them: real processes, which are killed, starved and spread over devices."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import psutil
import pytest

from jaxpc import checkpoints
from jaxpc.cluster import SILENCE_SECONDS
from jaxpc.training.logs import read_history
from tests.scenes import TINY, read

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits"),
]
SMALL = [*TINY, "recipe.blocks.points=128", "recipe.batch=4"]


def start(*words, devices=1, prelude="", stderr=subprocess.PIPE):
    program = f"{prelude}\nfrom jaxpc.__main__ import main\nmain()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, words), "--json"],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )


def together(*words):
    """Two processes of two devices each, over the loopback interface alone."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [start(*words, "--coordinator", address, "--processes", 2, "--rank", r, devices=2) for r in (0, 1)]


def finish(process, code=0):
    try:
        out, messages = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == code, messages
    assert "Traceback" not in messages, messages
    return out, messages


def finish_all(processes):
    """The leader's output."""
    leader, _ = map(finish, processes)
    return leader


def train(data, run, steps, *settings):
    return ["train", "--data", data, "--workdir", run, "--steps", steps, *SMALL, *settings]


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.002)


def saved(run):
    return sorted(int(path.name) for path in run.glob("checkpoints/[0-9]*"))


def logged(run):
    return max((row["step"] for row in read_history(run)), default=0)


def state(run):
    newest = run / "checkpoints" / str(saved(run)[-1])
    return checkpoints._read_item(newest, "state")


def test_devices_and_processes_take_the_same_step_and_share_the_work(data, tmp_path):
    sgd = ["recipe.optimiser.method=sgd", "recipe.optimiser.clip=null"]  # its momentum is the gradient
    one, four, two = runs = [tmp_path / name for name in ("one", "four", "two")]
    finish(start(*train(data, one, 1, *sgd)))
    finish(start(*train(data, four, 1, *sgd), devices=4))
    leader, other = map(finish, together(*train(data, two, 1, *sgd)))
    assert json.loads(leader[0])["steps"] == 1
    assert other[0] == ""
    gradients = [jax.tree.leaves(state(run)["optimiser"])[0] for run in runs]
    for run, gradient in zip(runs[1:], gradients[1:], strict=True):
        assert read_history(run)[0]["loss"] == pytest.approx(read_history(one)[0]["loss"], rel=1e-5)
        assert np.linalg.norm(gradient - gradients[0]) < 1e-3 * np.linalg.norm(gradients[0])
    assert len(read_history(two)) == len(read_history(one))

    score = ["eval", two, "--data", data / "train", data / "test"]
    alone, shared = finish(start(*score, devices=2)), finish_all(together(*score))
    assert json.loads(shared[0])["confusion"] == json.loads(alone[0])["confusion"]
    finish(start("predict", two, data, "--output", tmp_path / "alone", devices=2))
    outcome = finish_all(together("predict", two, data, "--output", tmp_path / "shared"))
    assert len(json.loads(outcome[0])["written"]) == 4
    for path in (tmp_path / "alone").rglob("*.laz"):
        np.testing.assert_array_equal(
            read(tmp_path / "shared" / path.relative_to(tmp_path / "alone")), read(path)
        )


def test_twenty_kills_change_no_bit(data, tmp_path):
    stage = {"until_epoch": 60, "size": 20, "points": 128, "loss": {"cross_entropy": 1, "lovasz": 1}}
    settings = ["checkpoint_every=7", "recipe.select=loss", f"recipe.curriculum=[{json.dumps(stage)}]"]
    calm, killed, rng = tmp_path / "calm", tmp_path / "killed", np.random.default_rng(0)
    finish(start(*train(data, calm, 400, *settings)))
    torn = 0
    for turn in range(20):
        process, before = start(*train(data, killed, 400, *settings)), saved(killed)[-1:]
        if turn % 4 == 0:  # while it starts up
            time.sleep(rng.uniform(0, 4))
        else:
            wait_for(lambda: saved(killed)[-1:] != before, process)  # noqa: B023
            time.sleep(rng.uniform(0, 0.1))
            if turn % 2:
                wait_for(lambda: any(killed.glob("checkpoints/.*.partial")), process)
        assert process.poll() is None
        process.kill()
        process.communicate()
        torn += any(killed.glob("checkpoints/.*.partial"))
    assert torn
    finish(start(*train(data, killed, 400, *settings), "--workers", 1))
    jax.tree.map(np.testing.assert_array_equal, state(killed), state(calm))
    jax.tree.map(np.testing.assert_array_equal, *(checkpoints.read_model(run)[1] for run in (killed, calm)))
    assert [row["step"] for row in read_history(killed)] == [row["step"] for row in read_history(calm)]


def test_a_run_outlives_its_peers_workers_and_disk(data, tmp_path):
    run = tmp_path / "run"
    command = train(data, run, 10**6, "checkpoint_every=30")

    def once_it_has_saved(process):
        before = saved(run)
        wait_for(lambda: saved(run) != before, process)
        return process

    leader, other = together(*command)
    once_it_has_saved(leader)
    other.send_signal(signal.SIGTERM)
    messages = finish(leader, 130)[1]
    assert f"saving step {saved(run)[-1]:,};" in messages
    finish(other, 130)

    leader, other = together(*command)
    once_it_has_saved(leader)
    other.kill()
    messages = leader.communicate(timeout=3 * SILENCE_SECONDS)[1]
    assert leader.returncode
    assert "another process of this job stopped" in messages or "another task died" in messages  # JAX's words

    process = once_it_has_saved(start(*command, "--workers", 1))
    for child in psutil.Process(process.pid).children():
        if "spawn_main" in " ".join(child.cmdline()):
            child.kill()
    assert "a loader worker died" in finish(process, 1)[1]

    before = saved(run)
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    (run / "metrics.jsonl").unlink()
    assert "the checkpoint could not be saved" in finish(start(*command, prelude=no_room), 1)[1]
    assert saved(run) == before
    assert state(run)


def test_memory_stays_flat_and_nothing_compiles_again(data, tmp_path):
    run, prelude = tmp_path / "run", "import jax; jax.config.update('jax_log_compiles', True)"
    with (tmp_path / "messages").open("w+") as messages:
        process = start(*train(data, run, 5_400, "checkpoint_every=200"), prelude=prelude, stderr=messages)
        seen = []
        for step in (1_400, 5_200):  # the first validation is over by then
            while logged(run) < step:
                assert process.poll() is None
                time.sleep(0.2)
            compiles = (tmp_path / "messages").read_text().count("Compiling ")
            seen.append((psutil.Process(process.pid).memory_info().rss, compiles))
        process.kill()
        process.wait()
    assert seen[1][1] == seen[0][1] > 0
    assert seen[1][0] < 1.03 * seen[0][0]
