"""Train networks for the same few seconds on the same blocks, and score them: the table of docs/models.md.

The seconds count training steps alone, not compiling. Such short runs show that a network learns and how
soon. They do not rank the networks once trained in full.
"""

import argparse
import json
import math
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from jaxpc import process
from jaxpc.__main__ import main as jaxpc

COMMON: dict[str, Any] = {
    "optimiser": {"learning_rate": 0.004, "weight_decay": 0.05, "warmup": 0.1, "clip": 2},
    "augmentation": {"rotate": True, "scale": 0.15},
    "curriculum": [],
    "select": "last",
    "patience": None,
    "class_weight_power": 0.5,
    "class_weight_offset": 0.02,
}
SCANS = {"batch": 3, "centres": "random", "balance": 0.5}
OBJECTS = {"batch": 8, "blocks.points": 256}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="+", metavar="NAME")
    parser.add_argument("--data", type=Path, required=True, help="a folder with training and test files")
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    arguments = parser.parse_args()
    process.keep_freed_memory()
    for network in arguments.networks:
        print(json.dumps(_row(network, arguments.data, arguments.seconds, arguments.split)), flush=True)


def _row(network: str, data: Path, seconds: float, split: str) -> dict[str, Any]:
    from jaxpc.data.objects import holds_objects
    from jaxpc.training.budget import LEAST_SHARE
    from jaxpc.training.launch import train
    from jaxpc.training.request import Request

    blocks = {"shape": "rings" if network == "eyenet" else "nearest", "points": 2048, "cover": 1.5}
    cut = {"loss": {"lovasz": 1}, "blocks": blocks}
    settings = COMMON | (OBJECTS if holds_objects(data) else SCANS | cut)
    assignments = [f"recipe.{name}={json.dumps(value)}" for name, value in settings.items()]
    request = Request(data=data, model=network, minutes=seconds / LEAST_SHARE / 60, set=assignments)
    with tempfile.TemporaryDirectory() as folder:
        # With its whole budget already spent, a run trains for exactly the least share of it.
        run = train(request, Path(folder, "run"), overwrite=False, started=-math.inf)
        scores = run["validation"]
        if split == "test":
            with redirect_stdout(StringIO()) as printed:
                jaxpc(["eval", run["workdir"], "--json"])
            scores = json.loads(printed.getvalue())
    figures = {name: round(100 * scores[name], 1) for name in ("oa", "macc", "miou")}
    return {"network": network, "data": data.name, "split": split, "steps": run["steps"], **figures}


if __name__ == "__main__":
    main()
