"""The CPU backend. The names here are what generated CPU kernels are written in."""

from opsmith.cpu.cursors import open_row, row_count, vector_count
from opsmith.cpu.rows import close_row, load, store

__all__ = ["close_row", "load", "open_row", "row_count", "store", "vector_count"]
