"""RICO-3D's 17 tracks. The set is not released, so the fields are Toronto-3D's and the codes are ours."""

from jaxpc.simulation.layouts.layout import Job, Layout
from jaxpc.simulation.layouts.plain import DEFAULT_POINTS, write_corridor
from jaxpc.simulation.layouts.street_tiles import ply_records
from jaxpc.simulation.streets import STREET_CLASSES

TRACKS = (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 13, 14, 15, 16, 71, 72, 820)


def write(job: Job) -> None:
    for track in job.shared([f"L00{track}.ply" for track in TRACKS]):
        write_corridor("street", track, ply_records)


LAYOUT = Layout("street", write, STREET_CLASSES, DEFAULT_POINTS, len(TRACKS))
