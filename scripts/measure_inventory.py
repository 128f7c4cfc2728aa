"""Compare `jaxpc inventory` with the true assets of simulated scans, and print a Markdown table.

python scripts/measure_inventory.py street --seeds 100 120 --points 600000 [--model MODEL] [--strays 0.01]
"""

import argparse
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import shapely
from scipy.spatial import KDTree

import jaxpc
from jaxpc.inventory.sources import open_sources
from jaxpc.inventory.survey import take_inventory
from jaxpc.simulation import SURVEYS, assets_path, write_survey
from jaxpc.simulation.materials import POLE

# Each measure's tolerance: metres or degrees, or a share of the truth for those in RELATIVE.
TOLERANCES = {
    "poles": {"position": 0.1, "height": 0.1, "lean_deg": 0.5},
    "spans": {"length": 0.5, "sag": 0.05, "ground_clearance": 0.05, "vegetation_clearance": 0.05},
    "potholes": {"area": 0.1, "depth": 0.01, "volume": 0.1},
}
RELATIVE = ("area", "volume")
MATCHING = {"poles": 0.5, "spans": 0.25, "potholes": 0.25}  # metres between a found asset and a true one
SEEN_TOP = 0.25  # a pole's top was seen if the scan has a point of the pole this near to it

Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", choices=list(SURVEYS))
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 120), metavar=("FIRST", "END"))
    parser.add_argument("--points", type=int, default=600_000)
    parser.add_argument("--model", type=Path, help="label the scans with this, in place of the true labels")
    parser.add_argument("--strays", type=float, default=0, help="the share of points given a random class")
    parser.add_argument(
        "--misses", action="store_true", help="list what is missed, false or out of tolerance"
    )
    arguments = parser.parse_args()
    model = jaxpc.load(arguments.model) if arguments.model else None
    tally = Tally(print if arguments.misses else lambda *_: None)
    classes = SURVEYS[arguments.scene].classes
    overlaps = np.zeros((2, len(classes)))
    for seed in range(*arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "scan.las")
            write_survey(arguments.scene, path, arguments.points, seed)
            truth, las, rng = (
                json.loads(assets_path(path).read_text()),
                laspy.read(path),
                np.random.default_rng(seed),
            )
            true = np.array(las.classification)
            tops = KDTree(las.xyz[true == POLE])
            for pole in truth["poles"]:
                pole["seen"] = tops.query(pole["shape"][1])[0] < SEEN_TOP
            labels = true
            if model:
                fields = {name: np.array(las[name]) for name in model.card.inputs.features}
                labels = model.predict(las.xyz, **fields)
            stray = rng.random(len(true)) < arguments.strays
            las.classification = labels = np.where(stray, rng.choice(list(classes), len(true)), labels)
            las.write(path)
            overlaps += [
                [np.sum(both(true == c, labels == c)) for c in classes] for both in (np.minimum, np.maximum)
            ]
            for kind, table in take_inventory(open_sources([path]), Path(folder)).tables.items():
                shapes = [shapely.get_coordinates(shape, include_z=True) for shape in table.shapes]
                found = [{**row, "shape": shape} for row, shape in zip(table.rows, shapes, strict=True)]
                tally.add(seed, kind, found, truth[kind])
    ious = zip(classes.values(), overlaps[0] / overlaps[1], strict=True)
    print("IoU of the labels:", ", ".join(f"{name} {iou:.0%}" for name, iou in ious))
    print(tally.table())


def distance(kind: str, found: Row, true: Row) -> float:
    if kind != "spans":
        return float(np.hypot(found["x"] - true["x"], found["y"] - true["y"]))
    vertices = np.array(true["shape"])
    close = np.linspace(vertices[:-1], vertices[1:], 20).reshape(-1, 3)
    return float(KDTree(close).query(found["shape"])[0].mean())


class Tally:
    """Only assets that the scanner drove past need finding. A second find of one asset is false."""

    def __init__(self, note: Callable[..., None]) -> None:
        self.note = note
        self.counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4, int))
        self.errors: dict[tuple[str, str], list[tuple[float, bool]]] = defaultdict(list)

    def add(self, seed: int, kind: str, found: list[Row], truth: list[Row]) -> None:
        matches: dict[int, Row] = {}
        for row in sorted(found, key=lambda row: -row["points"]):
            distances = [distance(kind, row, true) for true in truth]
            if min(distances, default=np.inf) < MATCHING[kind] and np.argmin(distances) not in matches:
                matches[int(np.argmin(distances))] = row
            else:
                self.note(seed, "false", _brief(row), min(distances, default=None))
        passed = [number for number, true in enumerate(truth) if true["passed"]]
        hits = [number for number in passed if number in matches]
        self.counts[kind] += [len(hits), len(passed), len(found) - len(matches), len(found)]
        for number in sorted(set(passed) - set(hits)):
            self.note(seed, "missed", kind, _brief(truth[number]))
        for row, true in ((matches[number], truth[number]) for number in hits):
            for measure, tolerance in TOLERANCES[kind].items():
                if measure == "position":
                    error = distance(kind, row, true)
                elif row[measure] is None or true[measure] is None:
                    error = np.nan
                else:
                    error = (row[measure] - true[measure]) / (true[measure] if measure in RELATIVE else 1)
                seen = _seen(kind, row, true)
                self.errors[kind, measure].append((abs(error), seen))
                if abs(error) > tolerance:
                    self.note(seed, measure, f"{error:+.3f}", "seen" if seen else "unseen", _brief(row))

    def table(self) -> str:
        lines = []
        for kind, (hits, passed, false, found) in self.counts.items():
            if passed or found:
                lines.append(f"{kind}: found {_share(hits, passed)}, false {_share(false, found)}")
        lines += [
            "",
            "| Measure | Tolerance | Seen | All | Null | Median error | Worst seen |",
            "|---" * 7 + "|",
        ]
        for (kind, measure), pairs in self.errors.items():
            errors, seen = np.array(pairs).T
            known, tolerance = ~np.isnan(errors), TOLERANCES[kind][measure]
            shares = [
                _share(np.sum(errors[some] <= tolerance), some.sum()) for some in (known & (seen > 0), known)
            ]
            worst = errors[known & (seen > 0)].max(initial=0)
            cells = [
                measure,
                tolerance,
                *shares,
                np.sum(~known),
                f"{np.nanmedian(errors):.3f}",
                f"{worst:.3f}",
            ]
            lines.append(f"| {' | '.join(map(str, cells))} |")
        return "\n".join(lines)


def _seen(kind: str, row: Row, true: Row) -> bool:
    if kind == "poles":
        return bool(true["seen"])
    if kind == "spans":
        return bool(row["seen"] >= 0.5 and row["from_pole"] and row["to_pole"])
    return bool(row["seen"] >= 0.8)


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({100 * part / max(whole, 1):.1f} %)"


def _brief(row: Row) -> str:
    left_out = (
        "shape",
        "file",
        "elevation",
        "ground_x",
        "ground_y",
        "vegetation_x",
        "vegetation_y",
        "x",
        "y",
    )
    return " ".join(f"{key}={value}" for key, value in row.items() if key not in left_out)


if __name__ == "__main__":
    main()
