"""Messages and progress bars, all on stderr so that stdout holds results alone."""

import sys
import threading
from collections.abc import Mapping

from tqdm import tqdm

_muted = threading.Event()
mute, is_muted = _muted.set, _muted.is_set  # in a job of several processes, only the first speaks


def say(message: str) -> None:
    if not is_muted():
        tqdm.write(message, file=sys.stderr)


def aligned(facts: Mapping[str, object]) -> str:
    """Names and values in two columns; a value may have several lines."""
    width = max(map(len, facts)) + 2
    return "\n".join(
        name.ljust(width) + str(value).replace("\n", "\n" + " " * width) for name, value in facts.items()
    )


def progress(
    description: str, total: int | None, unit: str = "points", initial: int = 0, shown: bool = True
) -> tqdm:
    """A bar with rate and time left. Quick jobs show none, and a log file gets few updates."""
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=unit == "points",
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        dynamic_ncols=True,
        leave=False,
        disable=is_muted() or not shown,
    )
