"""What the commands share: common flags, and how results and errors are shown. Imports nothing heavy."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from jaxpc import process
from jaxpc.errors import UserError, explain

if TYPE_CHECKING:
    from jaxpc.io import ReadOptions

MODEL_HELP = "a run folder (its best checkpoint) or an exported model"


def run(
    parser: argparse.ArgumentParser,
    command: Callable[[argparse.Namespace], None],
    argv: Sequence[str] | None,
) -> None:
    """Parse `argv` and call `command`. A user's mistake ends in one line and a non-zero exit."""
    arguments = parser.parse_args(argv)
    process.keep_freed_memory()
    process.allow_open_files()
    try:
        with process.interruptible():
            command(arguments)
    except (UserError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")
    except ValidationError as error:
        sys.exit(f"{parser.prog}: error: {explain(error)}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):  # as XLA puts it
            raise
        sys.exit(f"{parser.prog}: error: out of memory. In training, try a lower --set recipe.batch=...")
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted", file=sys.stderr)
        sys.exit(130)


def new_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"jaxpc {name}", description=description, allow_abbrev=False)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    return parser


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading point files")
    group.add_argument(
        "--units", choices=["m", "ft", "us-ft"], help="instead of the units that a file states"
    )
    group.add_argument("--crs", help="instead of the CRS that a file states, such as EPSG:2154")
    group.add_argument(
        "--columns",
        type=lambda text: tuple(text.split(",")),
        metavar="LIST",
        help="of text without a header: x,y,z,label",
    )


def reading_options(arguments: argparse.Namespace) -> "ReadOptions":
    from jaxpc.io import ReadOptions

    return ReadOptions(arguments.units, arguments.crs, arguments.columns)


def at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """An argparse type."""

    def number(text: str) -> float:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be {least} or more")
        return value

    return number


def show(arguments: argparse.Namespace, result: dict[str, Any], text: str = "") -> None:
    if arguments.json:
        print(json.dumps(result))
    elif text:
        print(text)
