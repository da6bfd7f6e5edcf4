"""The validated, immutable description of a model and its data."""

from bayescount.specification.building import build_specification
from bayescount.specification.specification import Specification

__all__ = ["Specification", "build_specification"]
