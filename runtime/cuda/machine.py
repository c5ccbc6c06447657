"""The only code that differs between a GPU and the simulator: threads, and how they meet.

In the simulator each of these is a call into `opsmith.cuda.simulator`, or plain host code.
"""

from llvmlite import ir

from opsmith.cuda.target import current
from opsmith.scalar import emit
from opsmith.scalar.emit import I8, I32, I64, builder
from opsmith.scalar.value import Value

REGISTERS = ("tid.x", "ctaid.x", "nctaid.x", "ctaid.y")
SHARED_BYTES_A_THREAD = 16
_GLOBAL, _SHARED = 1, 3
_WHOLE_WARP = I32(-1)
_VOID = ir.VoidType()


def _simulate(name: str, *arguments: ir.Value) -> ir.Value:
    return emit.call(f"opsmith_simulated_{name}", I64, *arguments)


def _ptx(instruction: str, constraints: str, *arguments: ir.Value) -> None:
    signature = ir.FunctionType(_VOID, [argument.type for argument in arguments])
    builder().asm(signature, instruction, constraints, arguments, side_effect=True)


def register(name: str) -> Value:
    if current().simulated:
        return Value(_simulate("register", I64(REGISTERS.index(name))), "int64")
    return Value(emit.call(f"llvm.nvvm.read.ptx.sreg.{name}", I32), "uint32").astype("int64")


def parameters(words: ir.Value | tuple[ir.Value, ...]) -> tuple[ir.Value, ...]:
    if isinstance(words, tuple):
        return words
    first = builder().inttoptr(words, I64.as_pointer())
    return tuple(
        builder().load(builder().gep(first, [I64(n)])) for n in range(len(current().words))
    )


def pointer(address: Value, to: ir.Type, size: int) -> ir.Value:
    """For an aligned access of `size` bytes to global memory."""
    if current().simulated:
        return builder().inttoptr(_simulate("checked", address.ir, I64(size)), to.as_pointer())
    return builder().inttoptr(address.ir, to.as_pointer(_GLOBAL))


def shared_slot(thread: Value, part: int, of: ir.Type) -> ir.Value:
    """Where one of the block's threads leaves the real or imaginary part of a number."""
    target, module = current(), builder().module
    offset = (thread + part * target.block) * (SHARED_BYTES_A_THREAD // 2)
    if target.simulated:
        return builder().inttoptr(_simulate("shared", offset.ir), of.as_pointer())
    if "slots" not in module.globals:
        contents = ir.ArrayType(I8, target.block * SHARED_BYTES_A_THREAD)
        slots = ir.GlobalVariable(module, contents, "slots", _SHARED)
        slots.linkage, slots.align, slots.initializer = "internal", 8, contents(ir.Undefined)
    start = builder().gep(module.globals["slots"], [I64(0), offset.ir])
    return builder().bitcast(start, of.as_pointer(_SHARED))


def sync_block() -> None:
    if current().simulated:
        _simulate("sync_block")
    else:
        emit.call("llvm.nvvm.barrier0", _VOID)


def sync_warp() -> None:
    if current().simulated:
        _simulate("sync_warp")
    else:
        emit.call("llvm.nvvm.bar.warp.sync", _VOID, _WHOLE_WARP)


def shuffle(bits: Value, thread: Value) -> Value:
    """The uint32 that another thread of the warp holds. The whole warp must call this."""
    if current().simulated:
        taken = _simulate("shuffle", bits.astype("int64").ir, thread.ir)
        return Value(taken, "int64").astype("uint32")
    by_index, last_lane = I32(0), I32(current().warp - 1)
    lane = (thread & (current().warp - 1)).astype("uint32")
    result = ir.LiteralStructType([I32, emit.I1])
    arguments = _WHOLE_WARP, by_index, bits.ir, lane.ir, last_lane
    taken = emit.call("llvm.nvvm.shfl.sync.i32", result, *arguments)
    return Value(builder().extract_value(taken, 0), "uint32")


def add_atomically(address: Value, term: Value) -> None:
    """For float64 and the 64-bit integers."""
    place = pointer(address, term.ir.type, 8)
    if term.dtype != "float64":
        builder().atomic_rmw("add", place, term.ir, "monotonic")
    elif current().simulated:
        builder().atomic_rmw("fadd", place, term.ir, "monotonic")
    else:
        _ptx("red.global.add.f64 [$0], $1;", "l,d,~{memory}", address.ir, term.ir)


def fence() -> None:
    if current().simulated:
        builder().fence("seq_cst")
    else:
        emit.call("llvm.nvvm.membar.gl", _VOID)
