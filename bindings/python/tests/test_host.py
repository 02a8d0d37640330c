"""The package as a guest in a process: memory, and signals."""

import signal
import subprocess
import sys
import textwrap
from importlib.metadata import distribution

import numpy as np
import pytest

import gradfuse

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def megabytes_kept_by(statements):
    """How much a fresh process grows by running these."""
    script = f"""
import os, pathlib, gradfuse, numpy as np
def resident():
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
before = resident()
{textwrap.dedent(statements)}
print((resident() - before) >> 20)
"""
    return int(subprocess.check_output([sys.executable, "-c", script]))


@on_linux
def test_kept_losses_do_not_keep_their_gradients():
    statements = """
        f = gradfuse.compile("loss = sum(sin(w)**2); return loss, grad(loss, w)")
        w = np.ones(10**6)
        history = [f(w=w)["loss"] for _ in range(100)]
    """
    assert megabytes_kept_by(statements) < 100


@on_linux
def test_clearing_the_caches_releases_the_pool():
    statements = """
        gradfuse.compile("x[:, None] * x")(x=np.ones(6000))
        gradfuse.clear_caches()
    """
    assert megabytes_kept_by(statements) < 50


def test_outputs_and_programs_outlive_the_caches():
    program = gradfuse.compile("return x + 1, 2 * x")
    outputs = program(x=np.arange(3.0))
    gradfuse.clear_caches()
    assert [output.tolist() for output in program(x=np.ones(3)).values()] == [[2] * 3] * 2
    assert [output.tolist() for output in outputs.values()] == [[1, 2, 3], [0, 2, 4]]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no interval timer")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_a_call_that_would_run_for_days(threads):
    program = gradfuse.compile("sum(sin(x[:, None] * x))", threads=threads)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            program(x=np.broadcast_to(1.0, 10**8))
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert program(x=np.zeros(9))["out"] == 0


def test_the_wheel_carries_both_licences():
    names = {file.name for file in distribution("gradfuse").files}
    assert {"LICENSE-APACHE", "LICENSE-MIT"} <= names
