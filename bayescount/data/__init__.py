"""Rows of data as arrays: their validation, their linear predictors, and loops over them."""
