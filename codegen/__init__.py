"""The generator: YAML definitions in, a Python package out."""
