"""Settings that come from environment variables."""

import os


def count_from(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise ValueError(
            f"the environment variable {variable} must be a whole number, not {text!r}"
        )
    return int(text) if text else default
