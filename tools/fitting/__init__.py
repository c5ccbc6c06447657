"""Fits the coefficients of the scalar functions, in mpmath."""
