"""Reads from a kernel's optimised LLVM IR whether it computes in vectors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_ARITHMETIC = r"= (?:f(?:add|sub|mul|div|neg|cmp)|(?:tail )?call(?=[^@]*@llvm\.(?!vector|masked)))"
_SCALAR_ARITHMETIC = re.compile(_ARITHMETIC + r"(?: [a-z]+)* (?:float|double) ")
_VECTOR = re.compile(r"<(\d+) x (?:half|bfloat|float|double|i\d+)>")
# LLVM turns `frem` and these intrinsics into calls of libm, a lane at a time.
_LIBM = "a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|10)?|log(?:2|10)?|pow|ldexp|frexp"
_CALL = re.compile(rf"= (frem) |call [^@]*@(?!llvm\.)([\w.]+)|@llvm\.({_LIBM})\.")
_BRANCH_WEIGHTS = re.compile(r'^(!\d+) = !\{!"branch_weights",.* i32 (\d+), i32 (\d+)\}', re.M)
_RARE_BELOW = 0.05


@dataclass(frozen=True)
class Analysis:
    """Of the code that a kernel runs for ordinary arguments."""

    lanes: int
    scalar_operations: int  # On single floats.
    calls: tuple[str, ...]

    @property
    def is_vectorised(self) -> bool:
        # Combining a row's lanes at its end takes a scalar operation or two.
        return self.lanes > 1 and not self.calls and self.scalar_operations < self.lanes

    def __str__(self) -> str:
        if self.is_vectorised:
            return f"vectorised, {self.lanes} lanes"
        if self.calls:
            return f"not vectorised: calls {', '.join(self.calls)}"
        return "not vectorised: it takes one element at a time"


def analyse(module: str) -> Analysis:
    lines = [line for block in _main_path(module) for line in block]
    vectors = [int(found[1]) for found in map(_VECTOR.search, lines) if found]
    calls = {"".join(groups) for line in lines for groups in _CALL.findall(line)}
    scalars = sum(bool(_SCALAR_ARITHMETIC.search(line)) for line in lines)
    return Analysis(max(vectors, default=1), scalars, tuple(sorted(calls)))


def _main_path(module: str) -> Iterator[list[str]]:
    """The blocks that can be reached without taking a branch that is marked as rare."""
    weights = {name: (int(a), int(b)) for name, a, b in _BRANCH_WEIGHTS.findall(module)}
    body = module.partition("@kernel(")[2].partition("\n")[2].partition("\n}")[0]
    blocks = {text.partition(":")[0]: text.split("\n") for text in body.split("\n\n")}
    reached = list(blocks)[:1]
    for label in reached:
        yield blocks[label]
        text = "\n".join(blocks[label])
        successors = re.findall(r'label %("[^"]*"|[\w.$-]+)', text)
        marked = re.search(r"br i1 .*!prof (!\d+)", text)
        if marked and (odds := weights.get(marked[1])):
            pairs = zip(successors, odds, strict=True)
            successors = [name for name, weight in pairs if weight >= _RARE_BELOW * sum(odds)]
        reached += [name for name in dict.fromkeys(successors) if name not in reached]
