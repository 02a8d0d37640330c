"""Threads, forks and clusters."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import gradfuse

X = np.linspace(0.1, 1.5, 1_000_000)
TEXT = "grad(sin(x), x, order=3)"


def test_other_threads_run_during_a_call():
    program = gradfuse.compile(TEXT, threads=1)
    program(x=X)
    is_calling, seen = False, []

    def watch():
        gate.acquire()
        seen.append(is_calling)

    gate = threading.Lock()
    gate.acquire()
    watcher = threading.Thread(target=watch)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now the watcher runs only if this thread gives up the GIL.
    try:
        watcher.start()
        is_calling = True
        gate.release()
        for _ in range(2000):
            if not seen:
                program(x=X)
        is_calling = False
    finally:
        sys.setswitchinterval(interval)
    watcher.join()
    assert seen == [True]


def test_threads_share_a_program():
    program = gradfuse.compile(TEXT)
    parts = [X[:: step + 1] for step in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for part, outputs in zip(parts, pool.map(lambda x: program(x=x), parts), strict=True):
            assert_allclose(outputs["out"], -np.cos(part), rtol=1e-14)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_runs_and_compiles_after_the_parent_has_used_threads():
    program = gradfuse.compile(TEXT, threads=2)
    program(x=X)

    def work():
        assert_allclose(program(x=X)["out"], -np.cos(X), rtol=1e-14)
        assert_allclose(gradfuse.compile("arctan(x)", threads=2)(x=X)["out"], np.arctan(X), 1e-14)

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_dask_maps_a_program_over_chunks_in_two_processes():
    program = gradfuse.compile(TEXT, threads=1)
    chunked = dask.array.from_array(X, chunks=125_000)
    result = chunked.map_blocks(lambda block: program(x=block)["out"], dtype=X.dtype)
    loopback_only = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback_only) as cluster,
        Client(cluster) as client,
    ):
        assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
        assert_allclose(client.compute(result).result(), -np.cos(X), rtol=1e-14)
        with pytest.raises(gradfuse.Error, match="no input `y`"):
            client.submit(program, y=1.0).result()
