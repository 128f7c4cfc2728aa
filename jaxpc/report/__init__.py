"""Pictures and pages from what a run wrote. Plotting libraries load only when something is drawn."""

from jaxpc.report.comparison import draw_comparison
from jaxpc.report.page import write_report
from jaxpc.report.sample import Sample

__all__ = ["Sample", "draw_comparison", "write_report"]
