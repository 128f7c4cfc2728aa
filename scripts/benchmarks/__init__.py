"""The parts of scripts/benchmark.py. Each `measure` returns rows of a table."""
