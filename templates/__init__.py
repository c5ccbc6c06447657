"""The Jinja templates that generated files are laid out by."""
