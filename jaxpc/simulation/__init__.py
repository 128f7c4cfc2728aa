"""Simulated scans of scenes whose truth is known."""

from jaxpc.simulation.layouts import assets_path, write_survey
from jaxpc.simulation.streets import STREET_CLASSES
from jaxpc.simulation.surveys import SURVEYS, street

__all__ = ["STREET_CLASSES", "SURVEYS", "assets_path", "street", "write_survey"]
