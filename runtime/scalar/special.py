"""The special functions as primitives: they take any real number, and no complex one."""

from opsmith.scalar import bessel, error_function, gamma, logistic_function
from opsmith.scalar.promotion import inexact_primitive
from opsmith.scalar.value import Real, Value

erf = inexact_primitive(error_function.erf)
erfc = inexact_primitive(error_function.erfc)
erfcx = inexact_primitive(error_function.erfcx)
erfcx_slope = inexact_primitive(error_function.erfcx_slope)
erfinv = inexact_primitive(error_function.erfinv)
gaussian = inexact_primitive(error_function.gaussian)
log_ndtr = inexact_primitive(error_function.log_ndtr)
log_ndtr_slope = inexact_primitive(error_function.log_ndtr_slope)
ndtr = inexact_primitive(error_function.ndtr)
ndtri = inexact_primitive(error_function.ndtri)
normal_pdf = inexact_primitive(error_function.normal_pdf)

lgamma = inexact_primitive(gamma.lgamma)
digamma = inexact_primitive(gamma.digamma)

i0e = inexact_primitive(bessel.i0e)
i0e_slope = inexact_primitive(bessel.i0e_slope)
i1e = inexact_primitive(bessel.i1e)
i1e_slope = inexact_primitive(bessel.i1e_slope)

logistic = inexact_primitive(logistic_function.logistic)
sigmoid_slope = inexact_primitive(logistic_function.sigmoid_slope)
tanh_slope = inexact_primitive(logistic_function.tanh_slope)
logistic_gate = inexact_primitive(logistic_function.logistic_gate)
logistic_gate_slope = inexact_primitive(logistic_function.logistic_gate_slope)


def polygamma(x: Real, n: Value | int) -> Value:
    """The order takes no part in promotion, and a literal one picks its code at compile time."""

    def of_order_n(x: Value) -> Value:
        return gamma.polygamma(x, n)

    result: Value = inexact_primitive(of_order_n)(x)
    return result
