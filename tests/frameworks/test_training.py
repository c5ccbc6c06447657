import pytest
from framework_models import NATIVE, GraphNetwork, Transformer, trainer

from opsmith import ops


@pytest.mark.parametrize(
    ("kind", "sizes"), [(Transformer, (2, 8, 16, 20)), (GraphNetwork, (20, 90, 16, 4))]
)
def test_losses_match_pytorchs_own_ops(kind, sizes):
    steps = trainer(kind, ops, *sizes), trainer(kind, NATIVE, *sizes)
    ours, theirs = ([step() for _ in range(25)] for step in steps)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert ours[-1] < ours[0] / 2
