"""Two small models, each trained with either Opsmith's ops or PyTorch's own."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from bench.on_torch import segment_max, segment_mean, segment_sum
from torch import Tensor, nn
from torch.nn import functional


def segment_softmax(data: Tensor, ids: Tensor, count: int) -> Tensor:
    weights = (data - segment_max(data.detach(), ids, count).index_select(0, ids)).exp()
    return weights / segment_sum(weights, ids, count).index_select(0, ids)


# With the names and arguments of `opsmith.ops`.
NATIVE = SimpleNamespace(
    tanh=torch.tanh,
    multiply=torch.mul,
    sum=torch.sum,
    matmul=torch.matmul,
    rfft=torch.fft.rfft,
    eigh=torch.linalg.eigh,
    rms_norm=lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6),
    swiglu=lambda a, b: functional.silu(a) * b,
    sparse_softmax_cross_entropy=lambda logits, labels: functional.cross_entropy(
        logits, labels, reduction="none"
    ),
    gather=lambda data, indices: data.index_select(0, indices),
    segment_sum=segment_sum,
    unsorted_segment_sum=segment_sum,
    unsorted_segment_mean=segment_mean,
    unsorted_segment_max=segment_max,
    unsorted_segment_softmax=segment_softmax,
)


class Transformer(nn.Module):
    """One pre-norm block, which learns to predict the next token of a fixed batch."""

    def __init__(self, ops: Any, batch: int, length: int, width: int, vocabulary: int) -> None:
        super().__init__()
        self.ops, self.heads = ops, 4
        self.tokens = torch.randint(vocabulary, (batch, length + 1))
        self.embed = nn.Embedding(vocabulary, width)
        self.gains = nn.Parameter(torch.ones(3, width))
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.gate, self.up = nn.Linear(width, 4 * width), nn.Linear(width, 4 * width)
        self.down, self.predict = nn.Linear(4 * width, width), nn.Linear(width, vocabulary)

    def forward(self) -> Any:
        ops, x = self.ops, self.embed(self.tokens[:, :-1])
        qkv = self.qkv(ops.rms_norm(x, self.gains[0])).unflatten(-1, (3, self.heads, -1))
        attended = functional.scaled_dot_product_attention(
            *qkv.permute(2, 0, 3, 1, 4), is_causal=True
        )
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        normal = ops.rms_norm(x, self.gains[1])
        x = x + self.down(ops.swiglu(self.gate(normal), self.up(normal)))
        logits = self.predict(ops.rms_norm(x, self.gains[2])).flatten(0, 1)
        return ops.sparse_softmax_cross_entropy(logits, self.tokens[:, 1:].flatten()).mean()


class GraphNetwork(nn.Module):
    """Classifies a random graph's nodes from the mean, maximum and attention of their messages."""

    def __init__(self, ops: Any, nodes: int, edges: int, width: int, classes: int) -> None:
        super().__init__()
        self.ops, self.features = ops, torch.randn(nodes, width)
        self.sources = torch.randint(nodes, (edges,))
        self.targets = torch.randperm(edges) % nodes
        self.labels = torch.randint(classes, (nodes,))
        self.send, self.score = nn.Linear(width, width), nn.Linear(width, 1, bias=False)
        self.predict = nn.Linear(3 * width, classes)

    def forward(self) -> Any:
        ops, segments = self.ops, (self.targets, len(self.features))
        messages = ops.gather(self.send(self.features).tanh(), self.sources)
        attention = ops.unsorted_segment_softmax(self.score(messages), *segments)
        received = [
            ops.unsorted_segment_mean(messages, *segments),
            ops.unsorted_segment_max(messages, *segments),
            ops.unsorted_segment_sum(attention * messages, *segments),
        ]
        logits = self.predict(torch.cat(received, 1))
        return ops.sparse_softmax_cross_entropy(logits, self.labels).mean()


def trainer(
    kind: type[nn.Module], ops: Any, *sizes: int, compiled: bool = False
) -> Callable[[], float]:
    """Each call takes a step and returns the loss. The same sizes give the same start."""
    torch.manual_seed(0)
    model = kind(ops, *sizes)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    forward = torch.compile(model, fullgraph=True, dynamic=False) if compiled else model

    def step() -> float:
        optimiser.zero_grad()
        loss = forward()
        loss.backward()
        optimiser.step()
        return float(loss.detach())

    return step
