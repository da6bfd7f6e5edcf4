"""Priors: the distributions, the design that they sit on, and which parameter gets which."""
