"""Construction of design matrices from a formula and a data frame.

Formulas follow R's grammar and coding rules. They are interpreted, and never executed as Python.
"""
