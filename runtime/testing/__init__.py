"""What generated tests are made of. The build's check of gradients shares its sampling."""

from opsmith.testing.cases import Case, Example, Flags, Indices, Uniform
from opsmith.testing.checks import (
    check_dtype,
    check_example,
    check_forward_mode,
    check_pullback,
    check_reference,
    check_second_order,
    check_transpose,
)
from opsmith.testing.coverage import runs
from opsmith.testing.subject import Device, Subject, devices, load

__all__ = [
    "Case",
    "Device",
    "Example",
    "Flags",
    "Indices",
    "Subject",
    "Uniform",
    "check_dtype",
    "check_example",
    "check_forward_mode",
    "check_pullback",
    "check_reference",
    "check_second_order",
    "check_transpose",
    "devices",
    "load",
    "runs",
]
