"""Whole processes that do little but start, once their caches are full."""

from benchmarks.labelled import checked, fill_caches, predict
from benchmarks.results import Goal, Results
from benchmarks.settings import Settings
from benchmarks.timing import run_python


def measure(settings: Settings) -> Results:
    fill_caches(settings)
    source = settings.inputs.survey(100_000)
    cost = predict(settings, source, settings.repeats)
    yield {"process": f"predict, {settings.inputs.origin} scan", **cost.row(), **checked(settings, source)}
    yield Goal("a second predict of 100,000 points, whole process", cost.seconds, "s", most=5)
    yield {"process": "jaxpc.load", **run_python("-c", _LOAD, settings.inputs.model).row()}
    yield {"process": "import jax, flax", **run_python("-c", "import jax, flax").row()}
    yield {"process": "predict --help", **run_python("-m", "jaxpc.predict", "--help").row()}


_LOAD = "import jaxpc, sys; jaxpc.load(sys.argv[1])"
