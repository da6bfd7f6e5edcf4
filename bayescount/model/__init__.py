"""The public `Model`."""

from bayescount.model.model import Model

__all__ = ["Model"]
