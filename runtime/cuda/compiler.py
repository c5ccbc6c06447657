"""Compiles kernels for a GPU, through the disk cache. None of this needs a driver."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib import metadata
from typing import Any

from opsmith import cache as disk
from opsmith.cuda import toolkit
from opsmith.cuda.target import CudaTarget
from opsmith.program import Pass
from opsmith.undisturbed import undisturbed

SYMBOL = "opsmith_kernel"
_NOT_IN_NVVM = re.compile(r"llvm\.(fabs|copysign|floor|ceil|trunc|rint)\.f(32|64)")
# Read on import, so that it describes the code that this process runs.
_SOURCES = disk.source_digest("cuda/*.py")


def kernel_of(passes: Sequence[Pass]) -> Callable[..., Any]:
    kernel = passes[-1].cuda
    assert kernel
    return kernel


def recipe(passes: Sequence[Pass]) -> tuple[Any, ...]:
    """What a kernel's code depends on, besides its target and its own body."""
    return _SOURCES, [disk.code_outline(source.formula.function.__code__) for source in passes]


def to_ptx(passes: Sequence[Pass], target: CudaTarget, capability: tuple[int, int]) -> str:
    cuda = toolkit.numba_cuda()
    from numba.cuda import compiler
    from numba.cuda.cudadrv import nvrtc, nvvm

    from opsmith.scalar.bridge import compiling_for

    words = cuda.types.UniTuple(cuda.types.int64, len(target.words))
    with compiling_for(target):
        result = compiler.compile_cuda(kernel_of(passes), cuda.types.void, (words,), cc=capability)
    kernel = result.library.get_function(result.fndesc.llvm_func_name)
    compiler.kernel_fixup(kernel, debug=False)
    # No launch bounds: given them, the assembler spills registers to fit more blocks in.
    modules = [
        _NOT_IN_NVVM.sub(_libdevice_name, str(module)).replace(kernel.name, SYMBOL)
        for module in result.library.modules
    ]
    # `cuda.compile_ptx` would let NVVM fuse a * b + c, which undoes the math functions'
    # error-free transformations. They ask for a fused multiply-add where they want one.
    ptx = nvvm.compile_ir(modules, arch=nvrtc.get_arch_option(*capability), fma=False, opt=3)
    return str(ptx.decode().rstrip("\0"))


def _libdevice_name(intrinsic: re.Match[str]) -> str:
    return f"__nv_{intrinsic[1]}{'f' if intrinsic[2] == '32' else ''}"


def assemble(ptx: str, capability: tuple[int, int]) -> bytes:
    """A driver that is older than the toolkit can load machine code, but not its PTX."""
    core = toolkit.require("cuda.core")
    options = core.LinkerOptions(arch="sm_{}{}".format(*capability))
    linker = core.Linker(core.ObjectCode.from_ptx(ptx.encode()), options=options)
    return bytes(linker.link("cubin").code)


@cache
def _version() -> str:
    toolkit.require("numba_cuda")
    return metadata.version("numba-cuda")


def machine_code(passes: Sequence[Pass], target: CudaTarget, capability: tuple[int, int]) -> bytes:
    body = disk.code_outline(kernel_of(passes).__code__)
    name = disk.entry_name("cuda", _version(), capability, target, body, recipe(passes))
    with undisturbed():
        return disk.fetch(name, lambda: assemble(to_ptx(passes, target, capability), capability))
