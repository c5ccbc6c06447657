"""As much of `make gpu-report` as runs without a GPU. Its timings mean nothing here."""

import math
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cuda_stand_ins
import pytest
import torch
from gpu_report import checks, report, timing

from opsmith.cuda.device import gpu_is_present

TOOL = Path(report.__file__).parent


def in_this_process(jobs, workers, deadline):
    return ((name, job()) for name, job in jobs.items())


@pytest.fixture(scope="module")
def stand_ins():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(checks, "LARGE", 300)
        monkeypatch.setattr(timing, "SAMPLES", 1)
        monkeypatch.setattr(timing, "SAMPLE_SECONDS", 0)
        monkeypatch.setattr(timing, "TORCH_DEVICE", "cpu")
        # The default backend needs a C compiler for the CPU.
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
        yield cuda_stand_ins.install(monkeypatch)


def test_a_report_on_some_ops(stand_ins, monkeypatch, capsys):
    monkeypatch.setattr(report, "outcomes", in_this_process)
    assert report.run(["swiglu", "neighbour_sum", "eigh"], 450, 256) == 0
    printed = capsys.readouterr().out
    assert "4 of 4 passed" in printed and "GB/s" in printed and "on a tensor" in printed
    rows = [line.split("|") for line in printed.splitlines() if line.startswith("|")]
    assert [row[1].strip() for row in rows[2:]] == ["swiglu", "swiglu bfloat16", "neighbour_sum"]
    assert len(set(map(len, rows))) == 1


@pytest.mark.parametrize("check", [checks.cupy_stream, checks.long_scan])
def test_other_checks(stand_ins, check):
    check()


def test_every_timed_op_has_a_case():
    for op in report.TIMED:
        assert len(report.timing_jobs([op], 1)) > 2, op


def test_failures_and_overruns_are_reported(capsys):
    jobs = {"fine": partial(math.sqrt, 4), "wrong": partial(math.sqrt, -1)}
    assert report.print_checks(report.outcomes(jobs, 1, time.monotonic() + 600)) == 1
    assert report.print_checks(report.outcomes({"slow": partial(time.sleep, 600)}, 1, 0)) == 1
    printed = capsys.readouterr().out
    assert "- wrong: ValueError" in printed and "1 of 2 passed" in printed
    assert "- slow: TimeoutError" in printed


@pytest.mark.skipif(gpu_is_present(), reason="needs a machine without a GPU")
def test_it_starts_without_an_install_and_says_what_is_missing(tmp_path):
    # Without `site`, nothing installs the finder that maps the checkout's folders.
    packages = [path for path in sys.path if path.endswith("site-packages")]
    start = f"import sys, runpy; sys.path += {packages}; sys.modules['tqdm'] = None; "
    start += f"runpy.run_path({str(TOOL)!r}, run_name='__main__')"
    command = [sys.executable, "-S", "-c", start]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2 and "need an NVIDIA GPU and driver" in run.stderr, run.stderr
