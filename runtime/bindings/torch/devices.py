"""The backend for the tensors on each device."""

from functools import cache

import torch

from opsmith.bindings.torch.memory import HostTensors, Lender


@cache
def backend_on(device: torch.device, default_float: str) -> Lender:
    if device.type == "cpu":
        return HostTensors(default_float)
    if device.type != "cuda":
        raise TypeError(f"Opsmith has kernels for CPU and CUDA tensors, not for those on {device}")
    from opsmith.bindings.torch.cuda import CudaTensors
    from opsmith.cuda.device import gpu

    return CudaTensors(device, gpu(device.index), default_float)
