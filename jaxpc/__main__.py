"""Label LiDAR scans of roads and railways. `jaxpc COMMAND --help` describes a command."""

import argparse
import importlib
import sys
from collections.abc import Sequence

COMMANDS = ("train", "eval", "predict", "export", "info", "simulate", "inventory", "demo")


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser("jaxpc", description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    importlib.import_module(f"jaxpc.{parser.parse_args(words[:1]).command}").main(words[1:])


if __name__ == "__main__":
    main()
