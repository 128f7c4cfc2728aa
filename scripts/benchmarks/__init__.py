"""The parts of scripts/benchmark.py, and what they share. Each part's `measure` yields rows and goals."""
