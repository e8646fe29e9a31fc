import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoal

TYPES = ["float16", "float32", "float64", "bool"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def slow_ones():
    """An array whose values are still pending."""
    result = uniform = shoal.array(np.full((512, 512), 1 / 512))
    for _ in range(20):
        result = result @ uniform
    return result * 512


def unaligned():
    return np.frombuffer(bytearray(b"\0" + GRID.tobytes()), np.float32, offset=1)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_survives_a_copy_and_a_loan(dtype):
    values = GRID.astype(dtype)
    for made in (shoal.array(values, dtype), shoal.from_dlpack(values)):
        assert made.dtype == dtype
        for back in (made.asnumpy(), np.asarray(made), np.from_dlpack(made)):
            assert_array_equal(back, values, strict=True)


@pytest.mark.parametrize(
    "values",
    [
        GRID.T,
        GRID[:, ::2, 1:],
        GRID[::-1],
        np.asfortranarray(GRID),
        np.broadcast_to(GRID[0], GRID.shape),
        GRID.astype(">f4"),
        GRID.astype(">f8"),
        GRID.tolist(),
        unaligned(),
    ],
)
def test_any_layout_is_converted(values):
    assert_array_equal((shoal.array(values) + 0).asnumpy(), np.array(values, "f4"), strict=True)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (GRID.T, "not C-contiguous"),
        (GRID[::-1], "not C-contiguous"),
        (np.broadcast_to(GRID, GRID.shape), "read-only"),
        (GRID.astype(">f4"), "byte order"),
        (unaligned(), "not aligned"),
    ],
)
def test_what_only_a_copy_could_stand_for_is_not_borrowed(values, complaint):
    with pytest.raises(BufferError, match=complaint):
        shoal.from_dlpack(values)


@pytest.mark.parametrize(
    "values", [GRID.astype(complex), ["a"], [None], np.ma.masked_less(GRID, 3), {"a": 1}]
)
def test_other_things_than_real_numbers_are_refused(values):
    with pytest.raises(TypeError):
        shoal.array(values)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0.5], "int32"),
        ([300], "uint8"),
        ([-1], "uint64"),
        ([np.nan], "int64"),
        ([2**24 + 1], None),
        ([2**60 + 1], None),
    ],
)
def test_integers_are_never_changed_or_rounded_to(values, dtype):
    with pytest.raises(ValueError, match="exactly"):
        shoal.array(values, dtype)


def test_only_a_dtype_that_is_asked_for_rounds_integers():
    ids = np.array([2**24 + 1])
    assert shoal.array(ids, "float32").item() == 2**24
    with pytest.raises(ValueError, match="exactly"):
        shoal.Executor(shoal.sym.Variable("ids") + 0, {"ids": (1,)}).forward(ids=ids)
    with pytest.raises(ValueError, match="exactly"):
        shoal.zeros(1, "float64")[:] = 2**53 + 1


def test_a_mask_is_not_dropped_by_sharing():
    with pytest.raises(TypeError, match="mask"):
        shoal.from_dlpack(np.ma.masked_less(GRID, 3))


def test_an_operator_refuses_another_type():
    with pytest.raises(shoal.Error, match="float64"):
        shoal.nd.relu(shoal.from_dlpack(np.ones(3)))
    with pytest.raises(TypeError, match=r"relu: input data is of type ndarray.*shoal\.array"):
        shoal.nd.relu(GRID)


def test_a_wrong_device_is_named():
    with pytest.raises(ValueError, match="'tpu'"):
        shoal.zeros(3, ctx="tpu")
    with pytest.raises(shoal.Error, match=r"(?i)gpu"):
        shoal.zeros(3, ctx=f"gpu:{shoal.gpu_count()}")
    with pytest.raises(shoal.Error, match=r"cpu\(1\)|cpu:1"):
        shoal.zeros(3) + shoal.zeros(3, ctx="cpu:1")


def test_memory_is_shared_both_ways():
    values = GRID.copy()
    borrowed = shoal.from_dlpack(values)
    assert np.shares_memory(np.asarray(borrowed), values)
    assert np.shares_memory(np.from_dlpack(borrowed[1]), values[1])
    for copied in (borrowed.asnumpy(), np.array(borrowed), np.from_dlpack(borrowed, copy=True)):
        assert not np.shares_memory(copied, values)


def test_a_loan_waits_for_writers_and_readers():
    assert_allclose(np.asarray(slow_ones()), 1, rtol=1e-4)
    source = shoal.array(np.ones((512, 512)))
    total = slow_ones() + source
    np.from_dlpack(source)[:] = 100
    assert_allclose(total.asnumpy(), 2, rtol=1e-4)


def test_a_call_on_shared_memory_has_ended_when_it_returns():
    values = np.ones((512, 512), np.float32)
    borrowed = shoal.from_dlpack(values)
    total = slow_ones() + borrowed
    values[:] = 100
    assert_allclose(total.asnumpy(), 2, rtol=1e-4)
    view = np.asarray(total)
    total += slow_ones()
    assert_allclose(view, 3, rtol=1e-4)


def test_two_loans_of_one_memory_may_be_a_calls_input_and_output():
    values, expected = np.arange(64, dtype="f4"), np.arange(64, dtype="f4")
    tail = shoal.from_dlpack(values[1:])
    tail += shoal.from_dlpack(values[:-1])
    expected[1:] += expected[:-1]
    assert_array_equal(values, expected)
    square = shoal.array(expected.reshape(8, 8))
    shoal.nd.transpose(square, out=shoal.from_dlpack(np.asarray(square)))
    assert_array_equal(square, expected.reshape(8, 8).T)


def test_shared_memory_lives_as_long_as_either_side():
    view = np.asarray(shoal.array(GRID))
    others = [shoal.zeros(GRID.shape) for _ in range(8)]
    shoal.wait_all()
    assert_array_equal(view, GRID)

    values = GRID.copy()
    watch = weakref.ref(values)
    borrowed = shoal.from_dlpack(values)
    del values, others
    assert_array_equal(borrowed.asnumpy(), GRID)
    del borrowed
    gc.collect()
    assert watch() is None


def test_memory_that_the_engine_drops_last_is_returned():
    executor = shoal.Executor(shoal.sym.relu(shoal.sym.Variable("x", shape=(512, 512))), {})
    values = np.ones((512, 512), np.float32)
    watch = weakref.ref(values)
    executor.forward(True, x=slow_ones())
    executor.backward(shoal.from_dlpack(values))
    del values, executor
    shoal.wait_all()
    assert watch() is None


def test_arithmetic_is_numpys():
    left, right = GRID + 1, GRID[0] + 2

    def formulas(a, b):
        yield from (a + b, a - b, a * b, a / b, a ** (b / 8), -a, a - a * a, a[0] @ b.reshape(4, 3))
        yield from (a + 2, 2 - a, np.float32(2) * a, 2 / a, a**2, 1.1**a, right - a, a / right)
        yield from (a == b, a != 3, a < b, a <= 3, 3 < a, a >= a)  # noqa: SIM300
        yield from (a == [1, 2, 3, 4], a * (1, 2, 3, 4), a * np.True_)

    ours = formulas(shoal.array(left), shoal.array(right))
    for result, expected in zip(ours, formulas(left, right), strict=True):
        assert_allclose(result.asnumpy(), expected, rtol=1e-5)


def test_rows_are_views():
    values, expected = shoal.array(GRID), GRID.copy()
    for target in (values, expected):
        target[-1][1:] = [1, 2, 3, 4]
        target[0] *= 2
        target.reshape(-1)[3] = 7
    assert_array_equal(values.asnumpy(), expected)
    assert [row.shape for row in values] == [(3, 4)] * 2
    with pytest.raises(IndexError):
        values[2]
    for index in ((0, 1), slice(None, None, 2), 0.5, True):
        with pytest.raises(TypeError, match="index"):
            values[index]
    with pytest.raises(ValueError, match=r"\(4, 3\); expected \(3, 4\)"):
        values[0] = shoal.zeros((4, 3))


def test_an_array_prints_and_pickles():
    assert repr(shoal.array([1, 2])) == "NDArray([1., 2.], dtype=float32, ctx=cpu)"
    assert repr(shoal.array([1], "bfloat16")) == "NDArray([1.], dtype=bfloat16, ctx=cpu)"
    back = pickle.loads(pickle.dumps(shoal.array(GRID, "float64")))
    assert_array_equal(back.asnumpy(), GRID.astype("f8"), strict=True)


def test_a_kernels_failure_is_raised_by_the_read():
    scores = shoal.zeros((1, 2))
    scores.attach_grad()
    with shoal.autograd.record():
        loss = shoal.nd.SoftmaxOutput(scores, shoal.array([5]))
    loss.backward()
    with pytest.raises(shoal.Error, match=r"SoftmaxOutput.*5"):
        (scores.grad + 1).asnumpy()
    assert float(shoal.array([1]) + 1) == 2


def test_params_files_keep_names_order_and_types(tmp_path):
    params = {"arg:b": shoal.array(GRID), "aux:ä": shoal.array([2**40], "int64")}
    shoal.save_params(tmp_path / "a.params", params)
    loaded = shoal.load_params(tmp_path / "a.params")
    assert list(loaded) == list(params)
    for name, value in params.items():
        assert_array_equal(loaded[name].asnumpy(), value.asnumpy(), strict=True)
    with pytest.raises(shoal.Error, match="missing"):
        shoal.load_params(tmp_path / "missing")
