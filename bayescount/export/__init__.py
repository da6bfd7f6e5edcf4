"""Models and fits in other forms: PyMC, ArviZ and netCDF."""
