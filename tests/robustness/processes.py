"""Runs code in a Python process of its own."""

import os
import subprocess
import sys
import textwrap

PRELUDE = "import os, sys, threading\nimport numpy as np\nimport opsmith\nfrom opsmith import ops\n"


def start(code, *arguments, cwd=None, **environment):
    """A variable that is given as None is unset."""
    variables = {name: str(v) for name, v in (os.environ | environment).items() if v is not None}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=cwd, env=variables, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    """What it printed. The time limit only turns a hang into a failure."""
    try:
        printed, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return printed.strip()


def run(code, *arguments, **options):
    return finish(start(code, *arguments, **options))
