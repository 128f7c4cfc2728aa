"""Measure jaxpc on this machine, checking results as it goes. Prints the tables of docs/performance.md."""

import argparse
import itertools
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxpc.process import keep_freed_memory

PARTS = ("surveys", "primitives", "networks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--points", nargs="+", type=int, default=[100_000, 10_000_000], help="sizes of the surveys")
    add("--model", type=Path, help="an export for simulated streets, to label the surveys with")
    add("--scan", type=Path, help="a real LAS or LAZ file for the primitives")
    add("--peer", type=Path, metavar="FILE.py", help="the PyTorch GA-Attention program")
    add("--peer-python", default=sys.executable, help="a Python that has PyTorch")
    add("--json", type=Path, metavar="FILE", help="also write the rows here")
    arguments = parser.parse_args()

    keep_freed_memory()
    results = {}
    for part in sorted(arguments.only, key=PARTS.index):  # surveys first, while this process holds no GPU
        results[part] = list(_rows(part, arguments))
        print(f"\n## {part.capitalize()}\n\n{_table(results[part])}", flush=True)
    from jaxpc import runtime

    print(f"\nOn {runtime.describe_devices()}.")
    if arguments.json:
        arguments.json.write_text(json.dumps({"device": runtime.describe_devices(), **results}, indent=2))


def _rows(part: str, arguments: argparse.Namespace) -> Iterable[dict[str, Any]]:
    if part == "surveys":
        from benchmarks import surveys

        return surveys.measure(arguments.points, arguments.model)
    import jax
    from benchmarks import networks, primitives

    from jaxpc import runtime

    jax.config.update("jax_enable_compilation_cache", False)  # compile times are part of the result
    runtime.start()
    if part == "primitives":
        return primitives.measure(scan=arguments.scan)
    peer = networks.measure_peer(arguments.peer_python, arguments.peer) if arguments.peer else ()
    return itertools.chain(networks.measure(), peer)


def _table(rows: list[dict[str, Any]]) -> str:
    def cell(value: Any) -> str:
        return "" if value is None else f"{round(value, 2):,}" if type(value) in (int, float) else str(value)

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([cell(row.get(name)) for name in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    main()
