"""The files that a scene is written as: our own, or those of a benchmark as it is published."""

from jaxpc.simulation.layouts import oakland, potholes, railcloud, rico, s3dis, scanobjectnn, toronto3d
from jaxpc.simulation.layouts.plain import PLAIN

BENCHMARKS = {
    "rico": rico.LAYOUT,
    "oakland": oakland.LAYOUT,
    "toronto3d": toronto3d.LAYOUT,
    "railcloud": railcloud.LAYOUT,
    "s3dis": s3dis.LAYOUT,
    "scanobjectnn": scanobjectnn.LAYOUT,
    "potholes": potholes.LAYOUT,
}

__all__ = ["BENCHMARKS", "PLAIN"]
