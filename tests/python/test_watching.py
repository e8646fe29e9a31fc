"""What a job shows of itself, read by the tools that users read it with."""

import collections
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
import urllib.request

import pytest
from jobs import DEADLINE_SECONDS, calling, last_line, launching, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import shoal

MLP = shlex.split("shoal train --network mlp --dataset synthetic --lr 0.01 --num-examples 1280")
ENDLESS = [*MLP, "--max-steps=100000000", "--num-examples=640000"]
MPIRUN = shlex.split(
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader "
    "--mca oob_tcp_if_include lo --mca pml ob1 -x OMP_NUM_THREADS=1 -n 2"
)
ODD_NAME = 'a"},{\\ </script>\x1b[2J'


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(path):
    with open(path) as file:
        return json.load(file)


def read_curves(folder):
    events = EventAccumulator(folder, size_guidance={"scalars": 0}).Reload()
    return {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}


def test_tensorboard_reads_the_curves():
    flags = ["--num-epochs=2", "--lr-step-epochs=1", "--logdir=runs/a", "--report=report.json"]
    run(launching([*MLP, *flags]))
    curves, report = read_curves("runs/a"), load("report.json")
    assert [point.step for point in curves["train/loss"]] == list(range(1, 21))
    rates = [point.value for point in curves["train/learning_rate"]]
    assert rates == pytest.approx([0.01] * 10 + [0.001] * 10)
    assert all(point.value > 0 for point in curves["train/samples_per_second"])
    assert curves["epoch/loss"][-1].value == pytest.approx(report["train_loss"])
    assert curves["validation/accuracy"][-1].value == pytest.approx(report["val_accuracy"])
    shares = [report["time"][part] for part in ("input", "compute", "network", "waiting", "other")]
    assert sum(shares) == pytest.approx(1)


def test_steps_that_are_taken_again_replace_their_points():
    run([*MLP, "--max-steps=8", "--logdir=runs"])
    run([*MLP, "--max-steps=5", "--logdir=runs"])
    assert [point.step for point in read_curves("runs")["train/loss"]] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("flag", ["--logdir=/proc/runs", "--profile=/proc/runs/trace.json"])
def test_an_unwritable_place_is_reported_before_the_first_step(flag):
    result = run(launching([*ENDLESS, flag, "--disp-batches=1"]), status=1)
    assert "/proc/runs" in last_line(result)
    assert "loss" not in result.stderr


def read_spans(path):
    """By the name of their process."""
    events = load(path)["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    spans = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            spans[names[event["pid"]]].append(event)
    return spans


def push_five_times():
    with shoal.KVStore() as store:
        value = shoal.nd.ones(shape=(1000,))
        store.init({ODD_NAME: value})
        store.set_optimizer("sgd", lr=0.1)
        for _ in range(5):
            store.push_pull({ODD_NAME: value}, {ODD_NAME: value})


def test_a_trace_has_every_process_on_one_clock():
    if subprocess.run(["unshare", "--time", "true"], check=False).returncode != 0:
        pytest.skip("time namespaces need root")
    skewed = ["sh", "-c", 'exec unshare --time --fork --monotonic 1${DMLC_TASK_ID}00 "$@"', "sh"]
    command = launching([*skewed, *calling(push_five_times)])
    run([*command[:2], "--profile=trace.json", *command[2:]])
    spans = read_spans("trace.json")
    updates = [span for span in spans["server 0"] if span["name"] == f"update {ODD_NAME}"][-5:]
    for worker in ("worker 0", "worker 1"):
        pushes = [span for span in spans[worker] if span["name"].startswith("push")][-5:]
        assert len(pushes) == 5
        for push, update in zip(pushes, updates, strict=True):
            assert push["ts"] - 2000 < update["ts"] < push["ts"] + push["dur"] + 2000


@pytest.mark.parametrize(
    "starter, flags, servers",
    [
        ([], [], 0),
        (launching([]), [], 1),
        (launching([]), ["--kv-store=dist_async"], 1),
        (MPIRUN, ["--kv-store=mpi"], 0),
        (shlex.split("shoal launch -n2 -s0 --"), ["--group2ctx=auto", "--micro-batches=2"], 0),
    ],
)
def test_every_way_to_train_can_be_profiled(starter, flags, servers):
    result = run([*starter, *MLP, *flags, "--max-steps=7", "--profile=trace.json"])
    assert re.search(r"FullyConnected\S* +\d+\.\d%", result.stderr)
    spans = read_spans("trace.json")
    assert len(spans) == (2 if starter else 1) + servers
    kinds = {span["cat"] for process in spans.values() for span in process}
    assert kinds >= {"forward", "backward", "update", "input", *(["exchange"] if starter else [])}


def test_a_profile_changes_no_bits():
    run(launching([*MLP, "--max-steps=5", "--model-prefix=a"]))
    run(launching([*MLP, "--max-steps=5", "--model-prefix=b", "--profile=t", "--metrics-port=0"]))
    run(["cmp", "a-0001.params", "b-0001.params"])


@contextlib.contextmanager
def running(command, **variables):
    """Yields the address of the job's metrics."""
    with open("log", "w") as log:
        job = subprocess.Popen(command, stderr=log, env={**os.environ, **variables})
    try:
        yield eventually(lambda: re.search(r"http://\S+", run(["cat", "log"]).stdout))[0]
    finally:
        job.terminate()
        job.wait(DEADLINE_SECONDS)


def eventually(find):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline
    return found


def status_once(condition):
    """That of the job which runs in this folder."""

    def find():
        answer = subprocess.run(["shoal", "status", "--json"], capture_output=True, check=False)
        for job in json.loads(answer.stdout or "[]"):
            if f"--report={os.getcwd()}/r" in job.get("command", []) and condition(
                job["processes"]
            ):
                return job
        return None

    return eventually(find)


def watched():
    return [*ENDLESS, "--metrics-port=0", f"--report={os.getcwd()}/r"]


def all_are_training(count):
    return lambda processes: (
        len(processes) == count
        and all(
            process["samples_per_second"] > 0
            for process in processes
            if process["role"] == "worker"
        )
    )


@pytest.mark.parametrize("starter, count", [([], 1), (launching([]), 4), (MPIRUN, 2)])
def test_status_shows_every_process(starter, count):
    with running([*starter, *watched(), *(["--kv-store=mpi"] if starter == MPIRUN else [])]):
        job = status_once(all_are_training(count))
        shown = run(["shoal", "status", str(job["pid"])]).stdout
    assert re.search(r"^worker 0 +[1-9]\d* +[\d.]+ +[\d.]+ +[\d.]+ [MG]", shown, re.MULTILINE)
    for worker in job["processes"][:2]:
        assert worker["memory_bytes"] > 1e6
        assert (worker["sent_bytes_per_second"] > 0) == (count > 1)
    assert "not worker 0" in last_line(run(["shoal", "status", str(job["pid"])], status=1))


def test_status_names_a_frozen_worker():
    noting_pid = ["sh", "-c", 'echo $$ >pid$DMLC_TASK_ID; exec "$@"', "sh"]
    with running(launching([*noting_pid, *watched()]), SHOAL_PEER_TIMEOUT="600"):
        status_once(all_are_training(4))
        os.kill(load("pid1"), signal.SIGSTOP)
        job = status_once(lambda processes: processes[1]["silent_seconds"] > 0)
        shown = run(["shoal", "status", str(job["pid"])]).stdout
    assert "worker 1 is holding the others up: it has been silent" in shown


def test_promtool_accepts_the_metrics():
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    with running(watched(), SHOAL_JOB_ID='a"} 1\nplanted 2\\') as alone:
        odd = fetch(alone)
    assert [line[:14] for line in odd.splitlines() if "planted" in line] == ["shoal_job_info"]
    with running(launching(watched())) as address:
        assert address.startswith("http://127.0.0.1:")
        status_once(all_are_training(4))
        text = fetch(address)
    assert re.search(r'^shoal_step{role="worker",rank="1"} [1-9]', text, re.MULTILINE)
    assert re.search(r'^shoal_memory_bytes{role="server",rank="0"} [1-9]', text, re.MULTILINE)
    for metrics in (odd, text):
        run(["promtool", "check", "metrics"], input=metrics)


def fetch(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address, timeout=DEADLINE_SECONDS) as answer:
        return answer.read().decode()
