"""What only a new process can show: first uses, imports, data loaders and several devices."""

import os
import subprocess
import sys
import textwrap

import pytest

from opsmith.codegen import cli

DEFINITIONS = """
bump:
  inputs: [x, height]
  attrs: {width: 1.0}
  forward: height * exp(-x * x / width)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a package of a user's own in it."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "own.yaml").write_text(DEFINITIONS)
    assert not cli.main(
        ["generate", str(folder / "own.yaml"), "--out", str(folder), "--package", "own"]
    )
    return folder


def run(folder, code, **variables):
    (folder / "script.py").write_text(textwrap.dedent(code))
    command = [sys.executable, "script.py"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, timeout=900
    )
    assert done.returncode == 0, done.stderr.decode()


def test_first_use_is_inside_torch_compile(folder):
    code = """
        import sys
        import numpy as np
        import own
        own.bump(np.ones(3), 2.0)
        assert not {"torch", "jax"} & set(sys.modules)

        import torch
        from opsmith import ops
        own.bump(np.ones(3), 2.0)
        assert not [name for name in sys.modules if name.startswith("opsmith.bindings.")]

        x = torch.linspace(-2, 2, 12).reshape(3, 4).T.requires_grad_()
        ours = torch.compile(
            lambda x: ops.softmax(own.bump(x, 2.0, width=3.0) + 1) * x, fullgraph=True
        )(x)
        theirs = torch.softmax(2 * torch.exp(-x * x / 3) + 1, -1) * x
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))
        assert "jax" not in sys.modules
    """
    run(folder, code)


def test_data_loader_workers(folder):
    """The parent has used its threads, and PyTorch's, before it forks."""
    code = """
        import torch
        import own

        class Bumps(torch.utils.data.Dataset):
            def __init__(self, op):
                self.op = op

            def __len__(self):
                return 4

            def __getitem__(self, number):
                return self.op(torch.linspace(0, 1, 300_000), float(number))

        if __name__ == "__main__":
            data = Bumps(own.bump)
            expected = torch.arange(4)[:, None] * torch.exp(-torch.linspace(0, 1, 300_000) ** 2)
            data[0]
            for start, workers in (("fork", 2), ("spawn", 1)):
                loader = torch.utils.data.DataLoader(
                    data, 2, num_workers=workers, multiprocessing_context=start, timeout=600
                )
                torch.testing.assert_close(torch.cat(list(loader)), expected)
    """
    run(folder, code)


def test_a_users_op_on_sharded_jax_arrays(folder):
    code = """
        import sys
        import jax
        import numpy as np
        import own
        from jax.sharding import AxisType

        def loss(function):
            return jax.jit(jax.value_and_grad(lambda x, h: function(x, h).sum(), (0, 1)))

        x, height = np.linspace(-2, 2, 12, dtype="f4").reshape(4, 3), np.arange(3, dtype="f4")
        expected = loss(lambda x, h: h * jax.numpy.exp(-x * x))(x, height)
        rows = jax.P("rows")
        for kind in (AxisType.Auto, AxisType.Explicit):
            with jax.set_mesh(jax.make_mesh((2,), ("rows",), (kind,))):
                sharded = jax.device_put(x, rows)
                mapped = jax.shard_map(own.bump, in_specs=(rows, jax.P()), out_specs=rows)
                for function in (own.bump, mapped):
                    results = loss(function)(sharded, height)
                    for got, wanted in zip(*map(jax.tree.leaves, (results, expected))):
                        np.testing.assert_allclose(got, wanted, 1e-5, 1e-6)
        assert "torch" not in sys.modules
    """
    run(folder, code, JAX_NUM_CPU_DEVICES="2")
