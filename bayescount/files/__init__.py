"""Readers for delimited text, workbooks, Parquet and statistical software files."""

from bayescount.files.reading import read_table

__all__ = ["read_table"]
