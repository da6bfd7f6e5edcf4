"""The HTML report of an analysis, as one self-contained file."""

from bayescount.report.page import ReportContent, require_writable, write_report
from bayescount.report.tables import format_comparison, format_effect_changes

__all__ = [
    "ReportContent",
    "format_comparison",
    "format_effect_changes",
    "require_writable",
    "write_report",
]
