"""Write a simulated mobile scan with true labels, and its true assets beside it."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jaxpc import cli


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.new_parser("simulate", __doc__)
    parser.add_argument("scene", choices=["street", "potholes"])
    parser.add_argument(
        "out",
        type=Path,
        metavar="OUT",
        help="a point file such as street.laz, or a folder for train, val and test",
    )
    parser.add_argument(
        "--points",
        type=int,
        metavar="N",
        help="in all files; a metre of street takes 4,000 and of potholes 15,000 (default: 1000000)",
    )
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="picks the scenes (default: 0)")
    parser.add_argument("--layout", metavar="BENCHMARK", help="write the files of a benchmark: rico")
    parser.add_argument("--overwrite", action="store_true", help="replace files of the same names")
    cli.run(parser, _simulate, argv)


def _simulate(arguments: argparse.Namespace) -> None:
    from jaxpc.console import say
    from jaxpc.simulation import SURVEYS, write_survey

    scene = arguments.scene
    write_survey(
        scene, arguments.out, arguments.points, arguments.seed, arguments.layout, arguments.overwrite
    )
    say(f"Wrote simulated points to {arguments.out}")
    cli.show(arguments, {"output": str(arguments.out), "simulated": True, "classes": SURVEYS[scene].classes})


if __name__ == "__main__":
    main()
