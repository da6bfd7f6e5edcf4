"""The terms of a linear predictor. Importing a latent term's module registers its syntax."""

from bayescount.terms import group, smooth, spatial, temporal

__all__ = ["group", "smooth", "spatial", "temporal"]
