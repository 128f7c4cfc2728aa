"""The files of an inventory: a GeoPackage, with CSV tables and a report beside it."""

import csv
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from jaxpc.atomic import atomic, refuse_existing
from jaxpc.data.files import expand
from jaxpc.errors import UserError
from jaxpc.inventory.tables import COLUMNS, Inventory
from jaxpc.report.assets import Table, write_assets
from jaxpc.report.evaluation import listed

GEOMETRIES = {"poles": "Point Z", "spans": "LineString Z", "potholes": "Polygon Z"}


class Outputs:
    def __init__(self, package: Path) -> None:
        if package.suffix.lower() != ".gpkg":
            raise UserError(
                f"--output {package}: its name must end in .gpkg; CSV tables are written beside it"
            )
        self.package, self.report = package, package.with_suffix(".html")
        self.sheets = {name: package.with_name(f"{package.stem}_{name}.csv") for name in COLUMNS}
        self.paths = [self.package, self.report, *self.sheets.values()]

    def check(self, inputs: Sequence[str], overwrite: bool) -> list[Path]:
        """The point files that `inputs` name, once it is clear that all outputs may be written."""
        files = list(expand(inputs))
        for path in self.paths:
            if path.is_dir():
                raise UserError(f"{path} is a folder")
            if path.exists() and any(path.samefile(file) for file in files):
                raise UserError(f"{path} is an input; choose another --output")
            refuse_existing(path, overwrite)
        return files

    def write(self, inventory: Inventory) -> None:
        """No file is replaced until all are ready."""
        frame = inventory.frame
        with ExitStack() as stack:
            partial = {path: stack.enter_context(atomic(path)) for path in self.paths}
            # pyogrio reads `!` and `;` in a path as URL syntax, so it is never given the user's.
            package = Path(stack.enter_context(tempfile.TemporaryDirectory()), "assets.gpkg")
            for name, table in inventory.tables.items():
                try:
                    _write_layer(package, name, table, frame.wkt())
                except (DataLayerError, DataSourceError) as error:
                    raise UserError(f"{self.package}: {error}") from None
                _write_sheet(partial[self.sheets[name]], table)
            shutil.copyfile(package, partial[self.package])
            facts = {
                "files": listed(inventory.files),
                "coordinates": f"{frame.name or 'no CRS'}, in {frame.describe_units()}",
                "classes": inventory.classes,
            }
            backdrop = {name: plan / frame.to_metres[0] for name, plan in inventory.backdrop.items()}
            write_assets(partial[self.report], facts, inventory.tables, backdrop)


def _write_layer(path: Path, name: str, table: Table, crs: str | None) -> None:
    dtypes: dict[type, type] = {str: object, int: np.int64, float: np.float64}
    columns: list[np.ndarray] = [
        np.array([row[key] for row in table.rows], dtypes[kind]) for key, kind in table.columns.items()
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # a survey need not have one
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(table.shapes),
            columns,
            list(table.columns),
            layer=name,
            driver="GPKG",
            geometry_type=GEOMETRIES[name],
            crs=crs,
            dataset_options={"VERSION": "1.2"},  # which older GDAL and QGIS open without a warning
        )


def _write_sheet(path: Path, table: Table) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the mark to read UTF-8
        csv.writer(stream).writerows([table.columns, *(map(_as_text, row.values()) for row in table.rows)])


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
