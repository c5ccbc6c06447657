"""Installs into clean environments outside the checkout. It needs git and a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from doc_blocks import ROOT, blocks_of

DEFINITION = "swish: {inputs: [x], attrs: {beta: 1.0}, forward: x * sigmoid(beta * x)}"
USE = "y, pullback = {}.swish.vjp(0.0); print(y, pullback(1.0)[0])"


def run(*command, cwd, status=0):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST", "MYPY"))}
    environment = kept | {"OPSMITH_CACHE_DIR": str(Path(cwd, "cache"))}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def clean_environment(folder, *requirements):
    """Returns the folder of its programs."""
    run(sys.executable, "-m", "venv", "environment", cwd=folder)
    programs = folder / "environment" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "pip", "install", "--no-compile", *requirements, cwd=folder)
    return programs


def build_wheel(project):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=project)
    (wheel,) = (project / "dist").glob("*-py3-none-any.whl")
    return wheel


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it stands, committed, and with nothing left over from other builds."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    return clean_environment(tmp_path_factory.mktemp("wheel"), build_wheel(repository))


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return clean_environment(tmp_path_factory.mktemp("git"), f"git+{repository.as_uri()}")


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_main_job(source, request, tmp_path):
    programs = request.getfixturevalue(source)

    def opsmith(command):
        return run(programs / "opsmith", *command.split(), cwd=tmp_path)

    def python(code):
        return run(programs / "python", "-c", code, cwd=tmp_path)

    where = python("import opsmith.ops; print(opsmith.ops.__file__)").strip()
    assert Path(where).is_relative_to(programs.parent)
    files = python("import importlib.metadata as m; print(*m.files('opsmith'), sep='\\n')")
    assert {name.split("/")[0].split("-")[0] for name in files.split()} == {"opsmith", ".."}

    (tmp_path / "mine.yaml").write_text(DEFINITION)
    opsmith("generate mine.yaml --out . --package mine")
    assert (tmp_path / "docs/swish.md").is_file() and (tmp_path / "tests/test_swish.py").is_file()
    opsmith("warm mine --dtypes float32")
    assert any((tmp_path / "cache" / "kernels").iterdir())
    assert python("import mine; " + USE.format("mine")) == "0.0 0.5\n"
    assert python("import opsmith; " + USE.format("opsmith.load('mine.yaml')")) == "0.0 0.5\n"
    assert "gradient of x" in opsmith("explain swish mine.yaml")
    assert "vectorised" in opsmith("explain softmax")
    assert python("from opsmith import grad, ops; print(grad(ops.square)(3.0))") == "6.0\n"


def test_a_users_package_ships_as_the_docs_say(repository, from_wheel, tmp_path):
    project, user = tmp_path / "project", tmp_path / "user"
    (project / "definitions").mkdir(parents=True)
    user.mkdir()
    page = (ROOT / "docs" / "shipping.md").read_text()
    url = repository.as_uri().replace("file://", "file://localhost")
    for block in blocks_of(page.replace("https://example.com/your/opsmith.git", url)):
        if block.file:
            (project / block.file).write_text(block.code)
    generate = "generate definitions --out generated --package gates"
    run(from_wheel / "opsmith", *generate.split(), cwd=project)

    programs = clean_environment(user, build_wheel(project))
    shutil.rmtree(project)
    run(programs / "opsmith", "warm", "gates", "--dtypes", "float32", cwd=user)
    warmed = set((user / "cache" / "kernels").iterdir())
    use = """if True:
        import gates, numpy
        x = numpy.zeros(5000, "float32")
        print(gates.soft_gate(x + 3, x)[0], gates.soft_gate.vjp(x + 3, x)[1](x + 1)[1][0])
    """
    assert run(programs / "python", "-c", use, cwd=user) == "1.5 0.75\n"
    assert set((user / "cache" / "kernels").iterdir()) == warmed

    (user / "typed.py").write_text(
        "import gates\n"
        "from opsmith import ops\n"
        "gates.soft_gate(ops.tanh([1.0]), 2.0, sharpness=3)\n"
        "gates.soft_gate(1.0, 2.0, sharpness='very')\n"
        "gates.soft_gate.vpj(1.0, 2.0)\n"
        "gates.hard_gate(1.0)\n"
        "ops.tanh(1.0, 2.0)\n"
    )
    mypy = "-m", "mypy", "--strict", "--python-executable", programs / "python", "typed.py"
    report = run(sys.executable, *mypy, cwd=user, status=1)
    places = [line.split(": ")[0] for line in report.splitlines() if ": error: " in line]
    assert places == [f"typed.py:{number}" for number in (4, 5, 6, 7)], report
