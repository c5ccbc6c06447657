"""The CPU backend. The names here are what generated CPU kernels are written in."""

from opsmith.cpu.rows import close_row, load, open_row, row_count, store, vector_count

__all__ = ["close_row", "load", "open_row", "row_count", "store", "vector_count"]
