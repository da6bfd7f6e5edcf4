"""Automatic model selection: fit, check and compare candidate families, and recommend one."""

from bayescount.analysis.pipeline import analyze
from bayescount.analysis.result import Analysis

__all__ = ["Analysis", "analyze"]
