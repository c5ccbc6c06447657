"""A value that is being differentiated. Whatever is done to it is recorded, or raises."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from opsmith import arrays, numpy_functions
from opsmith.standard import ops

Method = Callable[..., Any]


def _unary(name: str) -> Method:
    return lambda self: self.tape.apply(getattr(ops, name), (self,), ())[0]


def _operator(name: str) -> Method:
    return lambda self, other: self.tape.apply(getattr(ops, name), (self, other), ())[0]


def _reflected(name: str) -> Method:
    return lambda self, other: self.tape.apply(getattr(ops, name), (other, self), ())[0]


def _in_place(name: str, symbol: str) -> Method:
    def method(self: "Tracer", other: Any) -> Any:
        if self.shape:  # Other names for an array would not see the change, as they do in NumPy.
            raise TypeError(
                "an array being differentiated cannot be changed in place: "
                f"write `x = x {symbol} y` in place of `x {symbol}= y`"
            )
        return getattr(ops, name)(self, other)

    return method


def _arithmetic(name: str, symbol: str) -> tuple[Method, Method, Method]:
    return _operator(name), _reflected(name), _in_place(name, symbol)


def _as_in_numpy(name: str) -> Method:
    return lambda *args, **kwargs: numpy_functions.call(f"numpy.{name}", args, kwargs)


def _conversion(target: str) -> Method:
    def method(self: "Tracer", *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"a value being differentiated cannot become {target}, which would drop its gradient: "
            "use opsmith.ops on it (ops.concat joins several), or return it with has_aux=True"
        )

    return method


class Tracer:
    __slots__ = ("slot", "tape", "value")
    __pandas_priority__ = 5000  # Above a DataFrame's, which would wrap this as an object.

    def __init__(self, value: Any, tape: Any, slot: int) -> None:
        self.value, self.tape, self.slot = value, tape, slot

    @property
    def shape(self) -> tuple[int, ...]:
        return arrays.shape_of(self.value)

    @property
    def dtype(self) -> Any:
        return (self.value if hasattr(self.value, "dtype") else arrays.CPU.adopt(self.value)).dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Tracer({self.value!r})"

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d value has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(list(map(self.__getitem__, range(len(self)))))

    def __getitem__(self, index: Any) -> Any:
        return numpy_functions.select(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError(
            "an array being differentiated cannot be changed in place: "
            "build a new one with ops.where or ops.concat"
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return numpy_functions.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_functions.call(f"{function.__module__}.{function.__name__}", args, kwargs)

    def copy(self) -> "Tracer":
        """Nothing can change it, so it is as good as a copy."""
        return self

    def __deepcopy__(self, memo: Any) -> "Tracer":
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def astype(self, dtype: Any) -> Any:
        return ops.cast(self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return numpy_functions.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    __copy__ = __pos__ = copy
    __array__ = _conversion("a NumPy array")
    __float__ = __int__ = __complex__ = item = tolist = _conversion("a Python number")
    __reduce__ = _conversion("a pickle")

    __add__, __radd__, __iadd__ = _arithmetic("add", "+")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract", "-")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply", "*")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide", "/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide", "//")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder", "%")
    __pow__, __rpow__, __ipow__ = _arithmetic("pow", "**")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul", "@")
    __neg__, __abs__ = _unary("negative"), _unary("abs")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    conj = conjugate = _unary("conj")

    T, mT = property(transpose), property(_unary("matrix_transpose"))
    real, imag = property(_unary("real")), property(_unary("imag"))
    sum, mean, prod, max, min = map(_as_in_numpy, ("sum", "mean", "prod", "max", "min"))
    var, std, argmax, argmin = map(_as_in_numpy, ("var", "std", "argmax", "argmin"))
    cumsum, cumprod, clip, dot = map(_as_in_numpy, ("cumsum", "cumprod", "clip", "dot"))
    ravel, flatten, squeeze, swapaxes = map(_as_in_numpy, ("ravel", "ravel", "squeeze", "swapaxes"))
