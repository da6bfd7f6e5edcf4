"""Finding the modes of a density, and the parameters that the data do not determine."""
