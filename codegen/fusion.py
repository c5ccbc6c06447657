"""From a fused op's formulas to its three programs: forward, backward and tangent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from opsmith.codegen import calls, differentiate, graph
from opsmith.codegen.calls import lower
from opsmith.codegen.errors import Unplaced
from opsmith.codegen.function import Function, Library, cotangent_variable
from opsmith.codegen.graph import BOOL, Level, Node, kind_of
from opsmith.codegen.names import Namer
from opsmith.codegen.schedule import ScheduledPass, Scheduler, Target, is_costly
from opsmith.program import Reduce, owner
from opsmith.signature import Signature


@dataclass(frozen=True, eq=False)
class Formulas:
    """A fused op: one that an author defined, or a stretch of a composite one."""

    library: Library
    signature: Signature
    outputs: Mapping[Node, Node]  # By output variable.
    gradients: Mapping[Node, Node]  # By input variable.
    requirements: Sequence[tuple[Node, str]] = ()
    lets: Mapping[str, Node] = field(default_factory=dict)
    scatter: Reduce | None = None


def formulas_of(function: Function) -> Formulas:
    moves = any(cotangent.families for cotangent in function.cotangents)
    gradients = differentiate.gradients(function) if moves else {}
    return Formulas(
        function.library,
        function.signature,
        dict(zip(function.output_variables, function.outputs, strict=True)),
        {v: gradients[v.payload] for v in function.variables if v.payload in gradients},
        requirements_of(function.outputs, function),
        function.lets,
    )


def requirements_of(
    roots: Iterable[Node], function: Function | None = None
) -> list[tuple[Node, str]]:
    """An op's own, and those of the calls that are inlined into it."""
    found = dict(function.requirements) if function else {}
    for node in graph.walk(roots, children=lambda n: (*n.args, n.body) if n.body else n.args):
        callee = node.function
        if callee and callee is not function and (node.body or calls.is_fusable(node)):
            arguments = dict(zip(callee.variables, node.args, strict=True))
            for condition, message in callee.requirements:
                found.setdefault(calls.substitute([condition], arguments)[0], message)
    lowered = {lower(condition): message for condition, message in found.items()}
    for condition, message in lowered.items():
        if condition.is_constant and not condition.payload:
            raise Unplaced(f"a call in this op can never work: {message}")
    return [
        (condition, message) for condition, message in lowered.items() if not condition.is_constant
    ]


@dataclass(frozen=True)
class Derivatives:
    backward: Sequence[ScheduledPass]
    tangent: Sequence[ScheduledPass]
    saved: tuple[str, ...]


class Fusion:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas = formulas
        signature = formulas.signature
        self.namer = Namer([*signature.input_names, *signature.output_names])
        self.namer.taken.update(attr.name for attr in signature.attrs)
        self.settings: dict[Node, str] = {}
        self.hints = _hints(formulas)
        self.outputs = {variable: lower(node) for variable, node in formulas.outputs.items()}
        gradients = calls.substitute(formulas.gradients.values(), formulas.outputs)
        # In terms of the inputs alone.
        self.gradients = pulled = dict(zip(formulas.gradients, gradients, strict=True))
        cotangents = {cotangent_variable(variable): variable for variable in formulas.outputs}
        pushed = (
            differentiate.transpose(formulas.library, pulled, list(cotangents)) if pulled else {}
        )
        backward = [self._target(variable, ".grad", node) for variable, node in pulled.items()]
        tangent = [self._target(cotangents[c], ".dot", node) for c, node in pushed.items()]
        given, unrounded = self._choose_saved([target.node for target in backward], cotangents)
        forward = [self._target(variable, "", node) for variable, node in self.outputs.items()]
        forward += [
            Target(name, node, per_row=True, saved=True)
            for node, name in (given | unrounded).items()
            if name not in signature.output_names
        ]
        slopes = self._choose_slopes(backward, tangent, given)
        forward += [Target(name, node, False, optional=True) for node, name in slopes.items()]
        self.forward = self._schedule(forward, {}, {})
        self.derivatives = self._derivatives(backward, tangent, given, slopes)
        reads_outputs = given != unrounded
        self.halves = self._derivatives(backward, tangent, unrounded, {}) if reads_outputs else None
        self.slopes = {
            owner(target.name): tuple(_reads([target.node], given | slopes))
            for target in backward
            if slopes
        }
        self.predicate = all(node.families == BOOL for node in self.outputs.values())

    def setting_name(self, node: Node) -> str:
        """Notes a value that depends on attrs alone, to be worked out before the kernels run."""
        node = lower(node)
        if node not in self.settings:
            is_attr = node.kind == "variable" and not node.payload.startswith(".")
            hint = node.payload[1:] if node.kind == "variable" else self.hints.get(node, "setting")
            self.settings[node] = node.payload if is_attr else self.namer.fresh(hint)
        return self.settings[node]

    def _target(self, variable: Node, suffix: str, node: Node) -> Target:
        scatters = variable in self.formulas.outputs
        reduce = self.formulas.scatter if scatters else None
        return Target(variable.payload + suffix, lower(node), variable.level == Level.ROW, reduce)

    def _schedule(
        self, targets: Sequence[Target], given: Mapping[Node, str], kept: Mapping[Node, str]
    ) -> list[ScheduledPass]:
        indices = self.formulas.signature.indices
        scheduler = Scheduler(given, self.namer, self.setting_name, indices, self.hints, kept)
        return scheduler.schedule(targets)

    def _derivatives(
        self,
        backward: Sequence[Target],
        tangent: Sequence[Target],
        given: Mapping[Node, str],
        slopes: Mapping[Node, str],
    ) -> Derivatives:
        pull, push = (self._schedule(targets, given, slopes) for targets in (backward, tangent))
        reads = {name for step in (*pull, *push) for name in step.reads}
        names = (*self.formulas.signature.input_names, *given.values())
        return Derivatives(pull, push, tuple(name for name in names if name in reads))

    def _choose_slopes(
        self, backward: Sequence[Target], tangent: Sequence[Target], given: Mapping[Node, str]
    ) -> dict[Node, str]:
        """Costly values that the forward pass can keep, in place of what they are made from."""
        signature = self.formulas.signature
        gradients, tangents = ([t.node for t in targets] for targets in (backward, tangent))
        if signature.indices:
            return {}
        if signature.axis:
            found = _costly_in_both(list(self.outputs.values()), gradients, given)
        else:
            found = _costly_factors(gradients, given)
        known = {**given, **{node: f"slope {number}" for number, node in enumerate(found)}}
        reads = _reads(gradients, known)
        # Along an axis, they may still be fewer for the inputs that a call asks about.
        takes_more = not signature.axis and len(reads) > len(_reads(gradients, given))
        if takes_more or not set(_reads(tangents, known)) <= set(reads):
            return {}
        return {node: self.namer.fresh("kept_slope") for node in dict.fromkeys(found)}

    def _choose_saved(
        self, gradients: Sequence[Node], cotangents: Iterable[Node]
    ) -> tuple[dict[Node, str], dict[Node, str]]:
        """What the backward pass reads of the forward pass's work, rather than doing it again.

        The second choice leaves out the outputs, which halves hold too coarsely.
        """
        results = {
            node: str(variable.payload)
            for variable, node in self.outputs.items()
            if node.function and node.level == variable.level and not self.formulas.scatter
        }
        statistics = self._statistics(gradients, cotangents)

        def full_reads(stop: set[Node]) -> int:
            nodes = graph.walk(gradients, stop)
            return sum(n.level == Level.FULL and (n in stop or n.kind == "variable") for n in nodes)

        with_results = statistics | set(results)
        stop = with_results if full_reads(with_results) <= full_reads(statistics) else statistics
        name = cache(lambda node: self.namer.fresh(self.hints.get(node, "statistic")))
        return (
            {n: results.get(n) or name(n) for n in graph.walk(gradients, stop) if n in stop},
            {n: name(n) for n in graph.walk(gradients, statistics) if n in statistics},
        )

    def _statistics(self, gradients: Sequence[Node], cotangents: Iterable[Node]) -> set[Node]:
        """Values of a row that follow from the reductions that the forward pass makes anyway."""
        made = {node for node in graph.walk(self.outputs.values()) if kind_of(node) == "reduce"}
        beyond = {n for n in graph.walk(gradients) if kind_of(n) == "reduce" and n not in made}
        unknown = graph.dependents(gradients, {*beyond, *cotangents})
        return {
            node
            for node in graph.dependents(gradients, made) - unknown
            # Transposing undoes a conjugate, and the tangent pass reads only what this one does.
            if node.level == Level.ROW and not node.calls("conj")
        }


def _reads(roots: Sequence[Node], given: Mapping[Node, str]) -> list[str]:
    """The arrays that `roots` read, cotangents and tangents aside."""
    nodes = [node for node in graph.walk(roots, given) if node.level >= Level.ROW]
    names = [given.get(n) or n.payload for n in nodes if n in given or n.kind == "variable"]
    return [name for name in names if owner(name) == name]


def _costly_factors(gradients: Sequence[Node], given: Mapping[Node, str]) -> list[Node]:
    """What an elementwise op's cotangents are multiplied by, where that is costly."""
    nodes = graph.walk(gradients, given)
    cotangents = {n for n in nodes if n.kind == "variable" and n.payload.endswith(".grad")}
    linear = graph.dependents(gradients, cotangents)
    factors = [arg for node in nodes if node in linear for arg in node.args if arg not in linear]
    # Transposing undoes a conjugate, and the tangent pass must find the same slopes.
    factors = [factor.args[0] if factor.calls("conj") else factor for factor in factors]
    return [
        factor
        for factor in factors
        if any(is_costly(node) for node in graph.walk([factor], given) if node not in given)
    ]


def _costly_in_both(
    outputs: Sequence[Node], gradients: Sequence[Node], given: Mapping[Node, str]
) -> list[Node]:
    """What the gradients would work out for each element again, such as a softmax's `exp`."""
    forward = graph.walk(outputs)
    if any(kind_of(node) == "scan" for node in forward):
        return []
    costly = {n for n in forward if is_costly(n) and n.level == Level.FULL and n not in given}
    return [node for node in graph.walk(gradients, {*costly, *given}) if node in costly]


def _hints(formulas: Formulas) -> dict[Node, str]:
    """Names for values in generated code: the author's own, then those of the ops called."""
    hints = {lower(node): name for name, node in reversed([*formulas.lets.items()])}
    roots = [*formulas.outputs.values(), *formulas.gradients.values()]
    nodes = graph.walk(roots, children=lambda n: (*n.args, n.body) if n.body else n.args)
    for node in reversed(nodes):
        if node.body and node.function:
            arguments = dict(zip(node.function.variables, node.args, strict=True))
            first = node.args[0].payload if node.args[0].kind == "variable" else "value"
            hints.setdefault(lower(node), f"{node.function.name}_{first}".replace(".", "_"))
            lets = calls.substitute(node.function.lets.values(), arguments)
            for name, value in zip(node.function.lets, lets, strict=True):
                hints.setdefault(lower(value), name)
    return hints
