"""Measures the error of the standard elementwise ops against mpmath."""
