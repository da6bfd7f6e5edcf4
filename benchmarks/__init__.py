"""Timings and simulation studies. Run each with `python -m` from the repository root."""
