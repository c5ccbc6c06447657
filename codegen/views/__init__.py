"""An op as the templates see it: every decision made, and every expression spelt."""

from opsmith.codegen.function import Function
from opsmith.codegen.fusion import formulas_of
from opsmith.codegen.outline import indexing_primitive
from opsmith.codegen.views.composite import composite_view
from opsmith.codegen.views.fused import fused_view
from opsmith.codegen.views.model import OpView

__all__ = ["OpView", "view_of"]


def view_of(function: Function) -> OpView:
    indexes = function.kind in ("gather", "scatter")
    if function.runs_in_steps and (function.composite or not indexes):
        return composite_view(function)
    formulas = indexing_primitive(function) if indexes else formulas_of(function)
    return OpView(function, fused=fused_view(formulas, ""))
