"""Evaluates a random definition with PyTorch, sharing no code with Opsmith."""

import ast
import functools
import math
import operator

import torch
from robustness.formulas import INPUTS, axes_of

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.Eq: operator.eq,
    ast.USub: operator.neg,
    ast.Not: operator.invert,
    ast.Or: operator.or_,
}
REDUCTIONS = {"sum", "mean", "max", "min", "prod", "var", "logsumexp", "vector_norm"}
REDUCTIONS |= {"take_along_axis"}
# These vary along the axis even where their arguments do not.
SPREADING = {"position", "cumsum", "cumprod", "linear_scan", "logcumsumexp"}

ELEMENTWISE = {
    "stop_gradient": torch.detach,
    "softplus": lambda a: -torch.nn.functional.logsigmoid(-a),
    "softsign": lambda a: a / (1 + a.abs()),
    "fma": lambda a, b, c: a * b + c,
    "lerp": lambda a, b, c: a + c * (b - a),
    "logaddexp": lambda a, b: a - torch.nn.functional.logsigmoid(a - b),
    "squared_difference": lambda a, b: (a - b) ** 2,
    "imag": lambda a: (a + 0j).imag,
    # Formulas mask these where they are undefined, but PyTorch's masks let NaN into gradients.
    "log": lambda a: torch.where(a > 0.1, a, 1).log(),
    "sqrt": lambda a: torch.where(a > 0.1, a, 1).sqrt(),
}


def linear_scan(a, b):
    """By doubling: after each step, b sums twice as many terms."""
    step, pad = 1, torch.nn.functional.pad
    while step < b.shape[-1]:
        a, b = a * pad(a[..., :-step], (step, 0)), b + a * pad(b[..., :-step], (step, 0))
        step *= 2
    return b


# Each works along the last dimension.
ALONG = {
    "sum": lambda a: a.sum(-1, True),
    "mean": lambda a: a.mean(-1, True),
    "max": lambda a: a.amax(-1, True),
    "min": lambda a: a.amin(-1, True),
    "prod": lambda a: a.prod(-1, True),
    "var": lambda a: (a - a.mean(-1, True)).square().mean(-1, True),
    "logsumexp": lambda a: a.logsumexp(-1, True),
    "vector_norm": lambda a: a.square().sum(-1, True).sqrt(),
    "take_along_axis": lambda a, index: a.gather(-1, index[..., :1].long()),
    "position": lambda a: a.cumsum(-1) - 1,
    "softmax": lambda a: a.softmax(-1),
    "log_softmax": lambda a: a.log_softmax(-1),
    "cumsum": lambda a: a.cumsum(-1),
    "cumprod": lambda a: linear_scan(a, a * (torch.arange(a.shape[-1]) == 0)),
    "logcumsumexp": lambda a: log_scan(a),
    "linear_scan": linear_scan,
}


def log_scan(a):
    step = 1
    while step < a.shape[-1]:
        later = ELEMENTWISE["logaddexp"](a[..., step:], a[..., :-step])
        a, step = torch.cat([a[..., :step], later], -1), 2 * step
    return a


def by_segment(name, data, ids, count):
    data, ids, how = data[ids >= 0], ids[ids >= 0], name.split("segment_")[1]
    zeros = data.new_zeros((int(count), data.shape[1]))
    sizes = torch.bincount(ids, minlength=int(count))[:, None].to(data.dtype)
    if how in ("max", "min", "logsumexp"):
        start = zeros + (math.inf if how == "min" else -math.inf)
        index = ids[:, None].expand(data.shape)
        best = start.scatter_reduce(0, index, data, "amin" if how == "min" else "amax")
        best = torch.where(sizes > 0, best, -1e30 if name == "unsorted_segment_max" else 0)
        if how != "logsumexp":
            return best
        total = zeros.index_add(0, ids, (data - best.detach()[ids]).exp())
        return torch.where(sizes > 0, total, 1).log() + best.detach()
    if how == "prod":
        ids, order = ids.sort()
        first = torch.cat([torch.tensor([True]), ids.diff() > 0])[: len(ids)]
        running = linear_scan(data[order].T * ~first, data[order].T * first).T
        return (zeros + 1).index_put((ids[first.roll(-1)],), running[first.roll(-1)])
    power = {"sum": 0, "mean": 1, "sqrt_n": 0.5}[how]
    return zeros.index_add(0, ids, data) / sizes.clamp(min=1) ** power


class Oracle:
    def __init__(self, case, inputs, attrs, real):
        self.case, self.real = case, real
        self.names = {"true": True, **attrs, **inputs}
        self.varies = {name for name in inputs if "per_row" not in INPUTS[name]}
        if case.has_axis:
            self.align(inputs, attrs["axis"])
        if case.kind != "segment":
            self.shape = torch.broadcast_shapes(*(self.names[name].shape for name in inputs))
        for name, text in case.lets.items():
            self.names[name] = self.value(tree := ast.parse(text, mode="eval").body)
            self.varies |= {name} if self.varies_along_axis(tree) else set()

    def align(self, inputs, axis):
        rank = max(inputs[name].ndim for name in self.varies)
        self.axes = axes_of(axis, rank)
        self.rest = [dim for dim in range(rank) if dim not in self.axes]
        for name in {"row", "label", "lane"} & set(inputs):
            dims = self.axes if name == "lane" else self.rest
            sizes = dict(zip(dims[::-1], inputs[name].shape[::-1], strict=False))
            self.names[name] = inputs[name].reshape([sizes.get(dim, 1) for dim in range(rank)])

    def outputs(self):
        for text in self.case.outputs.values():
            value = self.value(tree := ast.parse(text, mode="eval").body)
            if self.case.kind != "segment":
                value = value.expand(self.shape)
            if self.case.has_axis and not self.varies_along_axis(tree):
                value = value[
                    tuple(0 if d in self.axes else slice(None) for d in range(value.ndim))
                ]
            yield value

    def varies_along_axis(self, node):
        if isinstance(node, ast.Call) and node.func.id in REDUCTIONS | SPREADING:
            return node.func.id in SPREADING
        if isinstance(node, ast.Name):
            return node.id in self.varies
        return any(map(self.varies_along_axis, ast.iter_child_nodes(node)))

    def tensor(self, node):
        value = self.value(node)
        if isinstance(value, complex):
            return torch.tensor(value, dtype=self.real.to_complex())
        return value if torch.is_tensor(value) else torch.tensor(value, dtype=self.real)

    def number(self, node):
        value = self.tensor(node)
        return value.to(self.real) if value.dtype == torch.bool else value

    def value(self, node):
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.names[name]
            case ast.Subscript(value):
                return self.value(value)[:, None]
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](self.tensor(operand))
            case ast.BinOp(left, ast.Pow(), ast.Constant(power)):
                return self.number(left) ** power
            case ast.BinOp(left, op, right):
                return OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.BoolOp(op, values):
                return functools.reduce(OPERATORS[type(op)], map(self.tensor, values))
            case ast.Compare(left, ops, others):
                values = [self.tensor(side) for side in (left, *others)]
                tests = [OPERATORS[type(op)](*values[n : n + 2]) for n, op in enumerate(ops)]
                return functools.reduce(operator.and_, tests)
            case ast.IfExp(test, a, b) | ast.Call(ast.Name("where"), [test, a, b]):
                a, b = self.number(a), self.number(b)
                dtype = torch.promote_types(a.dtype, b.dtype)
                return torch.where(self.tensor(test), a.to(dtype), b.to(dtype))
            case ast.Call(ast.Name(name), arguments, keywords):
                options = {keyword.arg: self.value(keyword.value) for keyword in keywords}
                return self.call(name, [self.number(argument) for argument in arguments], options)

    def call(self, name, arguments, options):
        if name == "length":
            return math.prod(self.shape[dim] for dim in self.axes)
        if name == "size":
            return len(arguments[0])
        if name == "gather":
            data, ids = arguments
            return torch.where(ids[:, None] < 0, options.get("fill", 0), data[ids])
        if "segment" in name:
            return by_segment(name, *arguments)
        if "axis" in options:
            axis = int(options["axis"])
            return ALONG[name](arguments[0].movedim(axis, -1)).movedim(-1, axis)
        if name in ALONG:
            return self.along_axis(name, arguments or [torch.ones((), dtype=self.real)], **options)
        return (ELEMENTWISE.get(name) or getattr(torch, name))(*arguments)

    def along_axis(self, name, arguments, reverse=False, exclusive=False):
        order, kept = self.rest + self.axes, [self.shape[dim] for dim in self.rest]
        rows = [a.expand(self.shape).permute(order).reshape(*kept, -1) for a in arguments]
        result = ALONG[name](*(row.flip(-1) if reverse else row for row in rows))
        if exclusive:
            result = torch.nn.functional.pad(result[..., :-1], (1, 0), value=name == "cumprod")
        along = [1 if name in REDUCTIONS else self.shape[dim] for dim in self.axes]
        result = (result.flip(-1) if reverse else result).reshape(kept + along)
        return result.permute([order.index(dim) for dim in range(len(order))])
