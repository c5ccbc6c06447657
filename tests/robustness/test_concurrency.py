"""Threads, child processes and Ctrl-C. Four threads are asked for, whatever the machine has."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from robustness.processes import run

import opsmith
from opsmith import ops

# Large enough to be shared among threads. A child that hangs is ended by its alarm.
WORK = """
    import signal
    x = np.arange(600_000.0).reshape(600, 1000)
    def work():
        assert np.array_equal(ops.sum(x, axis=0), x.sum(0))
        assert np.array_equal(ops.negative(x), -x)
    def in_a_child(task):
        if not (child := os.fork()):
            signal.alarm(200)
            task()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""


def run_work(code, *arguments, **environment):
    return run(WORK + code, *arguments, NUMBA_NUM_THREADS=4, **environment)


def test_many_threads_at_once_while_the_thread_count_changes():
    run_work("""
    from concurrent.futures import ThreadPoolExecutor
    sys.setswitchinterval(1e-5)
    def task(number):
        opsmith.set_num_threads(1 + number % 4)
        rows = x[: 300 + number % 50] + number
        total, pullback = ops.sum.vjp(rows, axis=0)
        negated = ops.negative(rows)
        assert np.array_equal(pullback(total)[0], np.broadcast_to(rows.sum(0), rows.shape))
        assert np.array_equal(negated, -rows)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(task, range(160)))
    """)


def test_children_and_grandchildren_are_forked_while_a_thread_computes():
    run_work("""
    work()
    done = threading.Event()
    def keep_busy():
        while not done.is_set():
            ops.sum(x, axis=0), ops.negative(x)
    threading.Thread(target=keep_busy, daemon=True).start()
    def new_plan():
        work()
        assert np.array_equal(ops.negative(x[1:]), -x[1:])
        in_a_child(work)
    for _ in range(8):
        in_a_child(new_plan)
    done.set()
    work()
    """)


@pytest.mark.parametrize("module", ["opsmith.fused", "numba.core.types"])
def test_a_child_is_forked_during_another_threads_first_call(module, tmp_path):
    code = """
    import time
    reached = threading.Event()
    def linger(event, arguments):
        if event == "import" and arguments[0] == sys.argv[1] and not reached.is_set():
            reached.set()
            time.sleep(0.3)
    sys.addaudithook(linger)
    if "opsmith" in sys.argv[1]:
        task = lambda: ops.negative
    else:
        task = lambda: ops.negative(x)
    threading.Thread(target=task).start()
    reached.wait()
    in_a_child(task)
    """
    run_work(code, module, OPSMITH_CACHE_DIR=tmp_path)


def test_a_child_is_forked_while_the_users_numba_code_compiles(tmp_path):
    code = """
    import time
    from numba.core.compiler_lock import global_compiler_lock
    work()
    reached = threading.Event()
    def compile_slowly():
        with global_compiler_lock:
            reached.set()
            time.sleep(0.3)
    threading.Thread(target=compile_slowly).start()
    reached.wait()
    os.environ["OPSMITH_CACHE_DIR"] = sys.argv[1]
    in_a_child(lambda: ops.abs(x))
    """
    run_work(code, tmp_path)


def test_ops_travel_to_spawned_processes():
    x = np.arange(600_000.0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(ops.negative, x).result(), -x)


def test_the_users_parallel_numba_code_runs_beside_ops():
    code = """
    work()
    import numba
    @numba.njit(parallel=True, nogil=True)
    def total(values):
        result = 0.0
        for place in numba.prange(len(values)):
            result += values[place]
        return result
    numba.set_num_threads(3)
    totals = [total(x.ravel())]
    thread = threading.Thread(target=lambda: totals.extend(total(x.ravel()) for _ in range(20)))
    thread.start()
    for _ in range(20):
        work()
    thread.join()
    assert totals == [x.sum()] * 21
    print(numba.threading_layer(), numba.get_num_threads(), opsmith.get_num_threads())
    """
    assert run_work(code, NUMBA_THREADING_LAYER="workqueue") == "workqueue 3 4"


def test_ctrl_c_at_any_stage_leaves_ops_usable(tmp_path):
    code = """
    modules = ["opsmith.cpu.driver", "numba.core.errors", "numba.cpython.numbers"]
    def press(event, arguments):
        if event == "import" and arguments[0] in modules:
            modules.remove(arguments[0])
            signal.raise_signal(signal.SIGINT)
    sys.addaudithook(press)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interruptions = 0
    for delay in [None] * 3 + list(np.linspace(1e-4, 3e-3, 30)):
        try:
            if delay:
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            work()
            while delay:
                work()
        except KeyboardInterrupt:
            interruptions += 1
    work()
    assert not modules and interruptions > 30
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    """
    run_work(code, OPSMITH_CACHE_DIR=tmp_path)


def test_a_process_exits_while_a_thread_computes():
    run_work("""
    work()
    def keep_busy():
        while True:
            ops.negative(x)
    threading.Thread(target=keep_busy, daemon=True).start()
    work()
    """)


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (1.5, TypeError), ("2", TypeError)])
def test_a_bad_thread_count_is_refused(count, error):
    with pytest.raises(error, match="number of threads"):
        opsmith.set_num_threads(count)


def test_a_bad_setting_names_its_variable():
    with pytest.raises(AssertionError, match=r"ValueError: .* NUMBA_NUM_THREADS must be a whole"):
        run("opsmith.get_num_threads()", NUMBA_NUM_THREADS="many")
