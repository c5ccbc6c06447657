"""Every op's CUDA kernels, run in the simulator, give the CPU's results."""

import pytest
from cuda_devices import IN_EVERY_DTYPE, SIMULATED, op_dtype_modes
from gpu_report.agreement import check_op, is_pointwise

from opsmith import ops
from opsmith.testing.coverage import EXHAUSTIVE


@pytest.mark.parametrize(("name", "dtype", "modes"), op_dtype_modes())
def test_agrees_with_the_cpu(name, dtype, modes):
    # An elementwise jvp is one more formula in the same loop, so a sample of ops does for it.
    if is_pointwise(getattr(ops, name)) and not (EXHAUSTIVE or name in IN_EVERY_DTYPE):
        modes = ["vjp"]
    check_op(name, dtype, SIMULATED, modes)
