import copy
import os
import signal
import sys

import pytest
from jobs import ROOT, calling, last_line, launching, run

import shoal

torch = pytest.importorskip("torch", reason="set SHOAL_TORCH_PYTHON to a Python that has PyTorch")
pytest.importorskip("shoal.torch")
nn = torch.nn
Parallel = nn.parallel.DistributedDataParallel


def join(**options):
    store = shoal.KVStore("dist_sync", **options)
    shoal.torch.init_process_group(store)
    torch.manual_seed(store.rank)
    return store


def make_network():
    layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(288, 1024), nn.Tanh(), nn.Linear(1024, 4))


def train(model, seed, dtype=torch.float32):
    random = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def backward():
        data = torch.randn(8, 3, 8, 8, generator=random).to(dtype)
        nn.functional.cross_entropy(model(data), data[:, 0, 0, :4].argmax(1)).backward()

    for step in range(20):
        optimizer.zero_grad()
        if step % 4 == 3:
            with model.no_sync():
                backward()
        backward()
        optimizer.step()
    return model.state_dict()


class TwoTypes(nn.Module):
    """It has two buckets even in the first step, and a weight that is used twice."""

    def __init__(self):
        super().__init__()
        self.narrow, self.wide = nn.Linear(8, 8), nn.Linear(8, 8).double()

    def forward(self, data):
        return self.wide(self.narrow(self.narrow(data)).double())


def compare_odd_runs_with_plain_ddp(store):
    for static_graph, uneven in ((True, False), (False, True)):
        network, batches = TwoTypes(), torch.randn(4 + uneven * store.rank, 5, 8)
        models = [Parallel(copy.deepcopy(network), static_graph=static_graph) for _ in range(2)]
        shoal.torch.register_comm_hook(models[0], store)
        for model in models:
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            with model.join(enable=uneven):
                for data in batches:
                    optimizer.zero_grad()
                    model(data).square().mean().backward()
                    optimizer.step()
        torch.testing.assert_close(*(model.state_dict() for model in models), rtol=0, atol=1e-5)


def compare_with_plain_ddp():
    store = join()
    cases = [
        (torch.float32, torch.contiguous_format, {"bucket_cap_mb": 0.01}),
        (torch.float32, torch.channels_last, {"gradient_as_bucket_view": True}),
        (torch.float64, torch.contiguous_format, {"find_unused_parameters": True}),
    ]
    for dtype, layout, options in cases:
        network = make_network().to(dtype, memory_format=layout)
        network[0].bias.requires_grad_(False)
        plain, hooked = Parallel(copy.deepcopy(network), **options), Parallel(network, **options)
        shoal.torch.register_comm_hook(hooked, store)
        first = network[-1].weight.clone()
        expected = train(plain, store.rank, dtype)
        torch.testing.assert_close(train(hooked, store.rank, dtype), expected, rtol=0, atol=1e-5)
        assert (network[-1].weight - first).abs().max() > 1e-3
    compare_odd_runs_with_plain_ddp(store)


def test_the_hook_matches_plain_ddp():
    run(launching(calling(compare_with_plain_ddp), workers=3))


def average_compressed():
    store = join(compression="bf16")
    store.set_optimizer("sgd", lr=100)  # As beside an embedding. The hook's keys must escape it.
    value = 1 + 2**-10  # bfloat16 rounds it to 1.
    models = [Parallel(nn.Linear(2048, 1).to(dtype)) for dtype in (torch.float32, torch.bfloat16)]
    for model in models:
        shoal.torch.register_comm_hook(model, store)
    sums = torch.zeros(1, 2048, dtype=torch.float64)
    for step in range(8):
        models[0].zero_grad()
        (models[0](torch.ones(1, 2048)) * value).sum().backward()
        assert models[0].module.bias.grad == value
        assert step > 0 or (models[0].module.weight.grad == 1).all()
        sums += models[0].module.weight.grad
    assert (sums == 8 * value).all()  # What was left out has been sent since.
    models[1](torch.full((1, 2048), 1.0 + store.rank, dtype=torch.bfloat16)).sum().backward()
    assert (models[1].module.weight.grad == 1.5).all()


def test_compression_rounds_large_gradients_and_keeps_the_rest_for_later():
    run(launching(calling(average_compressed)))


def compare_with_torchs_embedding():
    store = join()
    ours = shoal.torch.Embedding(store, "items", 6, init_scale=1)
    store.set_optimizer("sgd", lr=0.5)
    every_id = torch.arange(30)
    first = ours(every_id).detach()
    theirs = Parallel(nn.Embedding.from_pretrained(first.clone(), freeze=False))
    optimizer = torch.optim.SGD(theirs.parameters(), lr=0.5)
    for step in range(10):
        rows = 0 if (step, store.rank) == (4, 1) else 5
        ids = torch.randint(29, (4, rows), dtype=torch.int32).T
        for module in (ours, theirs):
            (module(ids).mul_(2).sin().sum() + module(ids[:, 0]).square().sum()).div(9).backward()
        ours.step()
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ours(every_id), theirs(every_id), rtol=0, atol=1e-5)
    assert (ours(every_id) - first).abs().max() > 0.1
    assert not ours.eval()(torch.tensor(29)).any()
    with pytest.raises(TypeError, match="float32"):
        ours(torch.ones(2))


def test_the_embedding_matches_torchs():
    run(launching(calling(compare_with_torchs_embedding)))


def train_resumably(folder, fatal_step):
    store = join(compression="topk:0.1")
    torch.manual_seed(0)
    embedding = shoal.torch.Embedding(store, "items", 64)
    model = Parallel(nn.Sequential(embedding, nn.Linear(64, 32)))
    shoal.torch.register_comm_hook(model, store)
    store.set_optimizer("adagrad", lr=0.1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    weights = {name: shoal.from_dlpack(value) for name, value in model.state_dict().items()}
    snapshots = shoal.Snapshots(store, folder, arrays=weights, every_steps=5)
    while (step := snapshots.step) < 20:
        if (step, store.rank, os.environ["DMLC_NUM_ATTEMPT"]) == (int(fatal_step), 1, "0"):
            os.kill(os.getpid(), signal.SIGKILL)
        torch.manual_seed(2 * step + store.rank)
        optimizer.zero_grad()
        (model(torch.randint(50, (8,))) - 1).square().mean().backward()
        optimizer.step()
        embedding.step()
        snapshots.finish_step()
    snapshots.close()
    if store.rank == 0:
        print(model(torch.arange(50)).tolist())


def test_a_killed_worker_changes_no_result(tmp_path):
    calm = run(launching(calling(train_resumably, tmp_path / "calm", -1)))
    killed = run(launching(calling(train_resumably, tmp_path / "killed", 17), restarts=1))
    assert "resumed from the snapshot" in killed.stderr
    assert "[[" in calm.stdout
    assert killed.stdout == calm.stdout


def fail_between_steps():
    store = join()
    model = Parallel(nn.Linear(2, 2))
    shoal.torch.register_comm_hook(model, store)
    for step in range(5):
        loss = model(torch.ones(2)).sum()
        if (step, store.rank) == (3, 1):
            raise KeyError("lost")
        loss.backward()


def test_an_exception_in_one_worker_ends_the_job():
    assert "KeyError: 'lost'" in last_line(run(launching(calling(fail_between_steps)), status=1))


def test_tensors_are_shared_both_ways():
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool):
        tensor = torch.ones(2, 3, dtype=dtype)
        back = torch.from_dlpack(shoal.from_dlpack(tensor))
        assert (back.data_ptr(), back.dtype, back.shape) == (tensor.data_ptr(), dtype, (2, 3))
    grid = torch.arange(6.0).reshape(2, 3)
    assert shoal.array(grid.T).asnumpy().tolist() == grid.T.tolist()
    with pytest.raises(BufferError, match="contiguous"):
        shoal.from_dlpack(grid.T)
    with pytest.raises(BufferError, match="negation"):
        shoal.from_dlpack(torch.tensor([1 + 2j]).conj().imag)
    with pytest.raises(BufferError, match="without memory"):
        shoal.from_dlpack(torch._efficientzerotensor(3))
    with pytest.raises((BufferError, ValueError), match="meta"):
        shoal.from_dlpack(grid.to("meta"))


@pytest.mark.parametrize("order", ["torch, shoal", "shoal, torch"])
def test_both_convolve_in_either_order_of_import(order):
    program = f"""
import {order}
data, weight = torch.randn(8, 16, 20, 20), torch.randn(32, 16, 3, 3)
with shoal.KVStore("dist_sync") as store:
    for _ in range(3):
        ours = shoal.nd.Convolution(shoal.from_dlpack(data), shoal.from_dlpack(weight),
                                    kernel=(3, 3), num_filter=32, no_bias=True)
        theirs = torch.nn.functional.conv2d(data, weight)
        torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=0, atol=1e-3)
        assert store.sum_over_workers([2]) == [2]
"""
    run([sys.executable, "-c", program])


def test_the_example_learns():
    result = run(launching([sys.executable, str(ROOT / "examples/python/pytorch.py")]))
    assert float(result.stdout.split()[-1]) > 0.9
