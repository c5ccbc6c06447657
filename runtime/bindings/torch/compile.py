"""What `torch.compile` puts in its graph for an op, in place of reading the runtime's code.

It then runs these on fake tensors, which the binding hands to `operators`.
"""

from typing import Any

import torch

from opsmith.op import Op


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call(key: str, *arguments: Any) -> Any:
    return Op.with_key(key).call(*arguments)
