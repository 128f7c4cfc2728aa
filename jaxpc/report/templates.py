"""HTML pages from this package's templates. Text is escaped, and a page needs no network."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxpc.atomic import atomic
from jaxpc.report.text import printable


def write_page(path: Path, template: str, **content: Any) -> None:
    import jinja2

    templates = jinja2.Environment(loader=jinja2.PackageLoader("jaxpc.report", "."), autoescape=True)
    templates.filters.update(text=printable, percent=_percent, count=lambda count: f"{int(count):,}")
    page = templates.get_template(template).render(content)
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _percent(fraction: float | None) -> str:
    return "n/a" if fraction is None or np.isnan(fraction) else f"{100 * fraction:.1f}"
