"""Messages and progress bars, all on stderr so that stdout holds results alone."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, total: int | None, unit: str = "points", initial: int = 0) -> tqdm:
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
    )
