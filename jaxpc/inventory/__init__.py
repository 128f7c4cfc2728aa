"""Poles, cable spans and potholes from classified points. Only the command is imported here."""

from jaxpc.inventory.command import main

__all__ = ["main"]
