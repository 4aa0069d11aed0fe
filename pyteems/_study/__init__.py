"""Sweeps, their results, and the tables and figures made from them."""

from pathlib import Path

# In a source tree this is a link to the top-level experiments/; a wheel holds its files.
EXPERIMENTS = Path(__file__).parent / "experiments"
