"""Simulated scans of scenes whose truth is known."""

from jaxpc.simulation.layouts import write_street
from jaxpc.simulation.streets import STREET_CLASSES, street

__all__ = ["STREET_CLASSES", "street", "write_street"]
