"""The predict command on a long, dense LAZ file, in turns with a plain chunked copy of it."""

from benchmarks.inputs import SPREAD
from benchmarks.labelled import checked, fill_caches, predict
from benchmarks.results import Goal, Results
from benchmarks.settings import Settings
from benchmarks.timing import Cost, run_python

LASPY_COPY = """
import sys, laspy
with laspy.open(sys.argv[1]) as source, laspy.open(sys.argv[2], "w", header=source.header) as copy:
    for chunk in source.chunk_iterator(1_000_000):
        copy.write_points(chunk)
"""


def measure(settings: Settings) -> Results:
    fill_caches(settings)
    source = settings.inputs.survey(settings.points, SPREAD)
    ours, copies = [], []
    for _ in range(settings.repeats):
        ours.append(predict(settings, source))
        copies.append(run_python("-c", LASPY_COPY, source, settings.work / "copy.laz"))
    labelling, copying = Cost.median(ours), Cost.median(copies)
    job = f"predict, LAZ to LAZ, {settings.points:,} points spread from {settings.inputs.origin} scans"
    yield {"job": job, **labelling.row(), **checked(settings, source)}
    yield {"job": "laspy copy", **copying.row()}
    yield Goal(job, labelling.seconds / copying.seconds, "x a laspy copy's time", most=4)
