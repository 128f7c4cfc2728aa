"""Simulated scans of scenes whose truth is known."""

from jaxpc.simulation.layouts.plain import assets_path
from jaxpc.simulation.streets import STREET_CLASSES
from jaxpc.simulation.surveys import SURVEYS, street
from jaxpc.simulation.writing import write_survey

__all__ = ["STREET_CLASSES", "SURVEYS", "assets_path", "street", "write_survey"]
