import ctypes
import dataclasses
import json
import os
import signal
import sys

import numpy as np
import pytest
from jobs import ROOT, calling, last_line, launching, run
from numpy.testing import assert_array_equal

import shoal
from shoal import sym

SMALL = {"network": "mlp", "dataset": "synthetic", "num_examples": 256, "batch_size": 16}
POINTS = np.random.default_rng(0).normal(size=(50, 2))
SIDES = (POINTS[:, 0] > POINTS[:, 1]).astype(int)


def test_the_trainer_gives_the_commands_weights(tmp_path):
    options = {**SMALL, "num_epochs": 2, "image_shape": (1, 8, 8), "recompute": False}
    report = shoal.train(
        **options, optimizer_setting={"momentum": 0.5, "wd": 0}, model_prefix=tmp_path / "python"
    )
    flags = (
        "--network mlp --dataset synthetic --num-examples 256 --batch-size 16 --num-epochs 2 "
        "--image-shape 1,8,8 --mom 0.5 --wd 0 --model-prefix command --report report.json"
    )
    run(["shoal", "train", *flags.split()], cwd=tmp_path)
    ours, theirs = (tmp_path / f"{name}-0002.params" for name in ("python", "command"))
    assert ours.read_bytes() == theirs.read_bytes()
    written = json.loads((tmp_path / "report.json").read_text())
    for field, value in vars(report).items():
        assert value == written[field] or field in ("samples_per_second", "time")


def test_the_report_is_the_files(tmp_path):
    path = tmp_path / "report.json"
    epochs = []
    report = shoal.train(**SMALL, num_epochs=2, top_k=3, report=path, on_epoch=epochs.append)
    assert dataclasses.asdict(report).items() <= json.loads(path.read_text()).items()
    assert report.time.compute > 0 and report.val_top_k_accuracy > 0
    assert [epoch.time for epoch in epochs] == [None, None]


def test_each_run_of_a_process_can_be_watched(tmp_path):
    for folder in (tmp_path / "first", tmp_path / "second"):
        trace = folder.with_suffix(".json")
        shoal.train(**SMALL, max_steps=8, logdir=folder, profile=trace, metrics_port=0)
        assert len(list(folder.glob("*tfevents*"))) == 1
        assert "FullyConnected" in str(json.loads(trace.read_text()))


def test_a_log_folder_that_cannot_be_written_is_reported_before_a_step(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(shoal.Error, match="file/logs"):
        shoal.train(**SMALL, logdir=tmp_path / "file/logs", on_step=lambda step: pytest.fail())


@pytest.mark.parametrize("name", ["profile", "logdir", "metrics_port"])
def test_a_switch_is_not_taken_for_a_path_or_a_port(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match=f"{name} is True; expected a"):
        shoal.train(**SMALL, max_steps=1, **{name: True})


def test_keywords_override_a_config_file(tmp_path):
    (tmp_path / "job.toml").write_text("max-steps = 3\nbatch-size = 99\n")
    report = shoal.train(config=tmp_path / "job.toml", **SMALL)
    assert (report.steps, report.global_batch_size) == (3, 16)


def test_trust_in_the_network_ends_with_its_run():
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    seen = []

    def look(step=None):
        seen.append(getenv(b"SHOAL_TRUSTED_NETWORK"))

    shoal.train(**SMALL, max_steps=1, trusted_network=True, on_step=look)
    look()
    assert seen == [b"1", None]


def test_callbacks_follow_and_stop_a_run():
    steps = []
    report = shoal.train(
        **SMALL, num_epochs=9, lr=0.25, on_step=steps.append, on_epoch=lambda run: run.epochs < 2
    )
    assert (report.epochs, report.steps) == (2, 32)
    assert [(step.epoch, step.step) for step in steps] == [(1 + n // 16, n + 1) for n in range(32)]
    assert steps[0].learning_rate == 0.25
    assert np.mean([step.loss for step in steps[16:]]) == pytest.approx(report.train_loss)


def test_a_callbacks_exception_comes_through():
    with pytest.raises(ZeroDivisionError):
        shoal.train(**SMALL, on_step=lambda step: 1 / 0)
    assert shoal.train(**SMALL, max_steps=1).steps == 1


def test_a_symbol_trains_on_arrays():
    net = sym.SoftmaxOutput(sym.FullyConnected(sym.Variable("data"), num_hidden=2), name="softmax")
    data = {"data_train": POINTS, "label_train": SIDES, "data_val": POINTS, "label_val": SIDES}
    assert shoal.train(symbol=net, **data, lr=0.5, num_epochs=30).val_accuracy > 0.9


@pytest.mark.parametrize(
    "samples", [np.asfortranarray(POINTS), POINTS.astype(">f8"), POINTS.tolist()]
)
def test_samples_in_any_layout_are_converted(samples):
    batch = next(shoal.open_data(data_train=samples, label_train=SIDES.tolist())[0].batches(50))
    assert_array_equal(batch.data, POINTS.astype("f4"))
    assert_array_equal(batch.label, SIDES)


def test_masked_samples_are_refused():
    with pytest.raises(TypeError, match="mask"):
        shoal.open_data(data_train=np.ma.masked_less(POINTS, 0), label_train=SIDES)


def die_with_arrays():
    def die(step):
        os.kill(os.getpid(), signal.SIGKILL)

    shoal.train(network="mlp", data_train=POINTS, label_train=SIDES, on_step=die)


def test_a_killed_worker_leaves_no_copy_of_its_samples(tmp_path):
    run(calling(die_with_arrays), -signal.SIGKILL, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert not [path for path in tmp_path.rglob("*") if not path.is_symlink() and path.is_file()]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"num_epoch": 1}, "--num-epochs"),
        ({"lr": "fast"}, "--lr is 'fast'"),
        ({"batch_size": 0}, "--batch-size"),
        ({"model_prefix": ""}, "--model-prefix is empty"),
    ],
)
def test_a_wrong_option_is_named(options, complaint):
    with pytest.raises(shoal.UsageError, match=complaint):
        shoal.train(**SMALL | options)


def test_workers_divide_an_epoch():
    samples, validation = shoal.open_data(data_train=POINTS, label_train=SIDES)
    assert (len(samples), samples.sample_shape, validation) == (50, (2,), None)
    whole = list(samples.batches(12, shuffle=True, epoch=3))
    parts = [samples.batches(4, shuffle=True, epoch=3, rank=r, num_workers=3) for r in range(3)]
    for batch, *shares in zip(whole, *parts, strict=True):
        assert_array_equal(np.concatenate([share.data for share in shares]), batch.data)
    data, labels = (
        np.concatenate([getattr(b, field) for b in whole]) for field in ("data", "label")
    )
    assert sorted(data[:, 0]) == sorted(POINTS[:, 0].astype("f4")) != list(data[:, 0])
    assert_array_equal(labels, data[:, 0] > data[:, 1])
    rest = list(samples.batches(12, shuffle=True, epoch=3, first_step=3, drop_last=True))
    assert len(rest) == 1
    assert_array_equal(rest[0].data, whole[3].data)
    with pytest.raises(ValueError, match="batch_size=0"):
        samples.batches(0)


def test_text_is_read_with_the_next_character_as_its_label():
    samples, _ = shoal.open_data(network="gpt", data_train=ROOT / "LICENSE", seq_len=16)
    batch = next(samples.batches(4))
    assert batch.data.shape == (4, 16)
    assert_array_equal(batch.data.asnumpy()[:, 1:], batch.label.asnumpy()[:, :-1])


def dies_now(step, fatal_step):
    first_run = os.environ["DMLC_NUM_ATTEMPT"] == "0"
    if first_run and os.environ["DMLC_TASK_ID"] == "1" and step == int(fatal_step):
        os.kill(os.getpid(), signal.SIGKILL)


def train_with_the_trainer(folder, fatal_step):
    reports = []
    last = shoal.train(
        **SMALL,
        max_steps=40,
        snapshot_dir=folder,
        snapshot_steps=8,
        model_prefix=f"{folder}/last",
        on_step=lambda step: dies_now(step.step, fatal_step),
        on_epoch=reports.append,
    )
    assert {report.restarts for report in [*reports, last]} == {int(fatal_step != "-1")}


def train_in_a_loop(folder, fatal_step):
    store = shoal.KVStore()
    net = sym.BatchNorm(sym.FullyConnected(sym.Variable("data"), num_hidden=8))
    net = sym.SoftmaxOutput(sym.FullyConnected(sym.Dropout(net), num_hidden=2), name="out")
    executor = shoal.Executor(net, {"data": (5, 2), "out_label": (5,)})
    executor.initialize()
    store.init(executor.weights)
    store.set_optimizer("adam", lr=0.01)
    snapshots = shoal.Snapshots(store, folder, arrays=executor.aux_dict, every_steps=8)
    store.pull(executor.weights)
    while (step := snapshots.step) < 40:
        dies_now(step, fatal_step)
        rows = slice(first := (10 * step + 5 * store.rank) % 50, first + 5)
        executor.set_random_position(step=step, first_sample=5 * store.rank)
        executor.forward(True, data=POINTS[rows], out_label=SIDES[rows])
        executor.backward()
        store.push_pull(executor.grad_dict, executor.weights)
        snapshots.finish_step()
    snapshots.close()
    if store.rank == 0:
        shoal.save_params(f"{folder}/last-0005.params", executor.params)


@pytest.mark.parametrize("program", [train_with_the_trainer, train_in_a_loop])
def test_a_killed_worker_changes_no_weight(program, tmp_path):
    calm, killed = tmp_path / "calm", tmp_path / "killed"
    calm.mkdir()
    killed.mkdir()
    run(launching(calling(program, calm, -1)))
    result = run(launching(calling(program, killed, 29), restarts=1))
    assert "resumed from the snapshot" in result.stderr
    assert (calm / "last-0005.params").read_bytes() == (killed / "last-0005.params").read_bytes()


def fail_in_a_callback():
    def on_step(step):
        if os.environ["DMLC_TASK_ID"] == "1" and step.step == 3:
            raise KeyError("lost")

    shoal.train(**SMALL, on_step=on_step)


def test_a_callbacks_exception_ends_the_job():
    result = run(launching(calling(fail_in_a_callback), restarts=1), status=1)
    assert "worker 1" in last_line(result)
    assert "KeyError: 'lost'" in last_line(result)


@pytest.mark.parametrize("example", ["train.py", "own_loop.py"])
def test_an_example_learns(example, tmp_path):
    command = [sys.executable, str(ROOT / "examples/python" / example), "--epochs=1"]
    assert float(run(launching(command), cwd=tmp_path).stdout.split()[-1]) > 0.75
