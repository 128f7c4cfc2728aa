"""What the commands share: common flags, and how results and errors are shown."""

import argparse
import sys
from collections.abc import Callable, Sequence

from jaxpc.errors import UserError


def run(
    parser: argparse.ArgumentParser,
    command: Callable[[argparse.Namespace], None],
    argv: Sequence[str] | None,
) -> None:
    """Parse `argv` and call `command`. A user's mistake ends in one line and a non-zero exit."""
    arguments = parser.parse_args(argv)
    try:
        command(arguments)
    except (UserError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted", file=sys.stderr)
        sys.exit(130)
