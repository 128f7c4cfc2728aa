"""Peak memory and open files of training and scoring on 10 and on 5,353 tiles in RailCloud-HdF's layout.

The tiles are copies of simulated ones, moved along the line, and tiny: this shows what each file costs.
Mapped pages of the store are left out of the memory, as the system takes them back when it needs to.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
import psutil

from jaxpc.simulation import write_survey

TILE_POINTS = 2_000
SMALL = ["recipe.settings.widths=[16,24]", "recipe.settings.depths=[1,1]", "recipe.blocks.points=2048"]
TRAIN = ["--config", "railcloud.py", "--model", "corridor_net", "--recipe", "convpoint", "--steps", "20"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", nargs="+", type=int, default=[10, 5_353])
    with tempfile.TemporaryDirectory() as folder:
        write_survey("railway", Path(folder, "simulated"), None, 0, "railcloud")
        for count in parser.parse_args().tiles:
            data, run = Path(folder, f"data-{count}"), str(Path(folder, f"run-{count}"))
            _spread(Path(folder, "simulated"), data, count)
            commands = {
                "train": [*TRAIN, "--data", str(data), "--workdir", run, "--set", *SMALL],
                "eval": [run],
            }
            for name, words in commands.items():
                print(
                    json.dumps({"tiles": count, "command": name, **_watch([name, *words], folder)}),
                    flush=True,
                )


def _spread(simulated: Path, data: Path, count: int) -> None:
    """The official shares of 76, 19 and 5 %, with tiles 50 m apart whose strays make their boxes overlap."""
    tile = laspy.read(min(simulated.rglob("*.laz")))
    tile.points = tile.points[np.linspace(0, len(tile.points) - 1, TILE_POINTS).astype(int)]
    tile.X[:2] += np.array([-100_000, 100_000], np.int32)
    rows = ["split,laz_relative_path,point_count"]
    for number in range(count):
        path = Path("data", f"ACQ_{number % 8}", "cloud", f"tile_{number}.laz")
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        tile.X += 50_000
        tile.write(data / path)
        split = "test" if number % 20 == 1 else "valid" if number % 5 == 0 else "train"
        rows.append(f"{split},{path.as_posix()},{TILE_POINTS}")
    (data / "scan_manifest.csv").write_text("\n".join(rows))


def _watch(words: list[str], scratch: str) -> dict[str, float]:
    started, memory, files = time.perf_counter(), 0, 0
    with tempfile.TemporaryDirectory(dir=scratch) as cache:  # so that each run compiles, as the first must
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        job = psutil.Popen(
            [sys.executable, "-m", "jaxpc", *words], stdout=subprocess.DEVNULL, env=environment
        )
        while job.poll() is None:
            used = job.memory_info()
            memory, files = max(memory, used.rss - used.shared), max(files, job.num_fds())
            time.sleep(0.02)
    if job.returncode:
        sys.exit(job.returncode)
    return {"MB": round(memory / 1e6), "open files": files, "seconds": round(time.perf_counter() - started)}


if __name__ == "__main__":
    main()
