"""Save a run's best checkpoint as a model that stands alone: Orbax weights and one JSON file."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jaxpc import cli


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.new_parser("export", __doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("folder", type=Path, metavar="MODEL_DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")
    parser.add_argument(
        "--stablehlo", action="store_true", help="add a program that runs in JAX without jaxpc"
    )
    cli.run(parser, _export, argv)


def _export(arguments: argparse.Namespace) -> None:
    from jaxpc.checkpoints import export
    from jaxpc.console import say

    export(arguments.run, arguments.folder, arguments.overwrite, arguments.stablehlo)
    say(f"exported to {arguments.folder}")
    cli.show(arguments, {"model": str(arguments.folder)})


if __name__ == "__main__":
    main()
