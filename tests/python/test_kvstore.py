import sys

import numpy as np
import pytest
from jobs import calling, last_line, launching, run
from numpy.testing import assert_allclose, assert_array_equal

import shoal


def exchange_keys():
    with shoal.KVStore("dist_sync") as store:
        weight, count = shoal.array([1 + store.rank] * 3), shoal.array([0], "int64")
        store.init({"weight": weight})
        store.init({"count": count}, optimize=False)
        store.set_optimizer("sgd", lr=0.5)
        one = shoal.array([1], "int64")
        store.push_pull({"weight": weight, "count": [one, one]}, {"weight": weight, "count": count})
        assert_array_equal(weight, [1 - 0.5 * 3] * 3)
        assert count.item() == 4
        store.adjust_optimizer(lr=2)
        store.push({"weight": shoal.array([1, 1, 1])})
        store.pull({"weight": weight})
        assert_array_equal(weight, [-4.5] * 3)
        assert store.sum_over_workers([1, store.rank]) == [2, 1]


def test_workers_share_keys():
    run(launching(calling(exchange_keys)))


def test_a_table_takes_any_ids(tmp_path):
    ids = [[2**62 + 1, 5], [5, -3]]
    with shoal.KVStore("local") as store:
        store.init_table("items", 3, init_scale=0.1)
        store.init_table("copy", 3)
        store.set_optimizer("sgd", lr=1)
        first = store.pull_rows("items", ids).asnumpy()
        assert first.shape == (2, 2, 3) and first.all()
        assert not store.pull_rows("items", ids, is_train=False).asnumpy().any()
        store.push_rows("items", ids, np.ones((2, 2, 3)))
        assert store.count_rows("items") == 3
        store.save_table("items", tmp_path / "items.table")
        store.load_table("copy", tmp_path / "items.table")
        assert_allclose(store.pull_rows("copy", ids), first - [[[1], [2]], [[2], [1]]], rtol=1e-6)
        with pytest.raises(ValueError, match="exactly"):
            store.pull_rows("items", [0.5])
        with pytest.raises(shoal.Error, match="'itmes'"):
            store.pull_rows("itmes", [1])


def test_a_wrong_call_leaves_the_store_usable():
    with pytest.raises(shoal.Error, match="lokal"):
        shoal.KVStore("lokal")
    with shoal.KVStore("local") as store:
        store.init({"w": shoal.zeros(2)})
        with pytest.raises(shoal.Error, match=r"float32 \(2,\), but got float64"):
            store.push({"w": shoal.zeros(2, "float64")})
        with pytest.raises(TypeError, match="output of 'w' is of type ndarray"):
            store.pull({"w": np.zeros(2)})
        store.push_pull({"w": shoal.array([1, 2])}, {"w": (output := shoal.zeros(2))})
        assert_array_equal(output, [1, 2])
    with pytest.raises(shoal.Error, match="closed"):
        store.barrier()


def leave_early(how):
    store = shoal.KVStore()
    value = shoal.zeros(3)
    store.init({"w": value})
    if store.rank == 1:
        if how == "raise":
            raise KeyError("lost")
        sys.exit(int(how))
    store.push_pull({"w": value}, {"w": value})
    value.wait()


@pytest.mark.parametrize(
    ("how", "cause"), [("raise", "KeyError: 'lost'"), ("3", "worker 1"), ("0", "worker 1")]
)
def test_a_worker_that_leaves_early_ends_the_job(how, cause):
    result = run(launching(calling(leave_early, how), restarts=1), status=1)
    assert cause in last_line(result)
    assert result.stderr.count("using kvstore") == 1


def exit_with_pushes_queued():
    store = shoal.KVStore()
    value = shoal.zeros(1 << 20)
    store.init({"w": value})
    for _ in range(20):
        store.push_pull({"w": value}, {"w": value})


def test_exit_closes_an_open_store():
    run(launching(calling(exit_with_pushes_queued)))
