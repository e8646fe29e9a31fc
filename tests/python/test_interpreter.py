"""Ctrl-C, threads, forks and the interpreter's exit."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from jobs import DEADLINE_SECONDS, calling, ctrl_c_soon, last_line, launching, run
from numpy.testing import assert_array_equal

import shoal

ENDLESS = {"network": "mlp", "dataset": "synthetic", "max_steps": 10**9}
WAITS = {
    "wait": lambda value: value.wait(),
    "asnumpy": lambda value: value.asnumpy(),
    "dlpack": np.from_dlpack,
    "wait_all": lambda value: shoal.wait_all(),
    "backlog": lambda value: [value + 1 for _ in range(10_000)],
}


def hold_back_a_sum(fifo):
    """Worker 0 gets an array that is pending until it has opened the FIFO."""
    store = shoal.KVStore()
    value = shoal.array([1, 2])
    store.init({"w": value})
    if store.rank == 1:
        Path(fifo).read_text()
    store.push_pull({"w": value}, {"w": value})
    return store, value


def interrupt_waits(fifo):
    store, value = hold_back_a_sum(fifo)
    if store.rank == 0:
        for wait in WAITS.values():
            with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
                wait(value)
        Path(fifo).write_text("")
    assert_array_equal(value.asnumpy(), [2, 4])


def wait_beside_a_thread(fifo):
    store, value = hold_back_a_sum(fifo)
    if store.rank == 0:
        waiting = threading.Event()
        threading.Thread(target=lambda: waiting.wait() and Path(fifo).write_text("")).start()
        sys.setswitchinterval(DEADLINE_SECONDS)  # That thread now runs only if this one lets it.
        waiting.set()
        value.wait()
    assert_array_equal(value.asnumpy(), [2, 4])


@pytest.mark.parametrize("program", [interrupt_waits, wait_beside_a_thread])
def test_a_wait_answers_ctrl_c_and_lets_threads_run(program, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    run(launching(calling(program, tmp_path / "fifo")))


def interrupt_a_call(call):
    store = shoal.KVStore()
    if store.rank == 1:
        signal.pause()
    with ctrl_c_soon():
        getattr(store, call)()


@pytest.mark.parametrize("call", ["barrier", "close"])
def test_ctrl_c_in_a_call_ends_the_job(call):
    result = run(launching(calling(interrupt_a_call, call)), status=1)
    assert "KeyboardInterrupt" in result.stderr
    assert "worker 0" in last_line(result)


def test_ctrl_c_stops_joining(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        job = {"ROLE": "worker", "NUM_WORKER": 2, "NUM_SERVER": 1, "PS_ROOT_URI": "127.0.0.1"}
        for name, value in {**job, "PS_ROOT_PORT": silent.getsockname()[1]}.items():
            monkeypatch.setenv(f"DMLC_{name}", str(value))
        monkeypatch.setenv("SHOAL_START_TIMEOUT", "100000")
        with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
            shoal.KVStore("dist_sync")


@pytest.mark.parametrize("kv_store", ["local", "dist_sync"])
def test_ctrl_c_stops_the_trainer(kv_store):
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
        shoal.train(**ENDLESS, kv_store=kv_store)


def queue_hours_of_work():
    net = shoal.sym.Variable("x")
    for _ in range(8):
        net = shoal.sym.dot(net, net)
    executor = shoal.Executor(net, {"x": (1024, 1024)})
    executor.forward(x=shoal.from_dlpack(np.zeros((1024, 1024), "f4")))
    for _ in range(50_000):
        executor.forward()


def exit_with_work_queued():
    queue_hours_of_work()


def exit_beside_daemons():
    queue_hours_of_work()
    threading.Thread(target=shoal.wait_all, daemon=True).start()
    training = threading.Event()
    options = {**ENDLESS, "on_step": lambda step: training.set()}
    threading.Thread(target=shoal.train, kwargs=options, daemon=True).start()
    training.wait()


@pytest.mark.parametrize("program", [exit_with_work_queued, exit_beside_daemons])
def test_exit_neither_hangs_nor_crashes(program):
    assert "Traceback" not in run(calling(program)).stderr


def exit_beside_a_callback(kv_store, stall):
    called = threading.Event()

    def on_step(step):
        called.set()
        while True:
            threading.Event().wait(None if stall == "blocks" else 0.001)

    options = {**ENDLESS, "kv_store": kv_store, "on_step": on_step}
    threading.Thread(target=shoal.train, kwargs=options, daemon=True).start()
    called.wait()


@pytest.mark.parametrize(("kv_store", "stall"), [("dist_sync", "blocks"), ("local", "polls")])
def test_a_daemons_callback_does_not_hold_up_the_exit(kv_store, stall):
    assert "Traceback" not in run(calling(exit_beside_a_callback, kv_store, stall)).stderr


def fork_after_use():
    store = shoal.KVStore("dist_sync")
    value = shoal.array([1]) + 1
    queue_hours_of_work()
    if (child := os.fork()) == 0:
        with pytest.raises(shoal.Error, match="forked"):
            value.item()
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    assert store.sum_over_workers([3]) == [3]


def test_a_forked_child_is_refused_and_leaves_its_parent_alone():
    run(calling(fork_after_use))


def terminate_a_child(folder):
    with shoal.KVStore("local") as store:
        store.init({"w": shoal.zeros(1)})
        snapshots = shoal.Snapshots(store, folder)
        child = multiprocessing.get_context("fork").Process(target=signal.pause)
        child.start()
        child.terminate()
        child.join()
        assert child.exitcode == -signal.SIGTERM
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(shoal.Error, match="SIGTERM stopped training after step 1"):
            snapshots.finish_step()


def test_sigterm_ends_a_forked_child_and_gives_its_parent_a_snapshot(tmp_path):
    run(calling(terminate_a_child, tmp_path))


@pytest.mark.parametrize(("given", "expected"), [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7")])
def test_openmp_spins_briefly(given, expected):
    environment = {name: text for name, text in os.environ.items() if name != "GOMP_SPINCOUNT"}
    environment |= {"OMP_DISPLAY_ENV": "verbose", **given}
    result = run([sys.executable, "-c", "import shoal"], env=environment)
    assert f"GOMP_SPINCOUNT = '{expected}'" in result.stderr
