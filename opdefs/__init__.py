"""The standard ops, in YAML."""
