import inspect
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from jobs import ROOT
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal import autograd, deferred, nd, sym

RANDOM = np.random.default_rng(0)
DATA = RANDOM.normal(size=(8, 5)).astype("f4")
WEIGHT = RANDOM.normal(size=(3, 5)).astype("f4")


def test_operators_have_the_help_of_the_reference():
    reference = (ROOT / "docs/operators.md").read_text()
    helps = re.findall(r"^## `([^_]\w*)`\n\n(.*) Inputs:", reference, re.MULTILINE)
    assert len(helps) > 100
    for name, text in helps:
        for module in (nd, sym):
            assert " ".join(getattr(module, name).__doc__.split()).startswith(text)


def test_old_aliases_are_left_to_symbol_files():
    assert not {"Softmax", "Convolution_v1", "sum_axis"} & {*dir(nd), *dir(sym)}


def test_a_signature_has_inputs_and_settings():
    parameters = inspect.signature(nd.FullyConnected).parameters
    assert list(parameters)[:4] == ["data", "weight", "bias", "num_hidden"]
    assert parameters["flatten"].default is True
    assert "state_cell" in inspect.signature(sym.RNN).parameters


def test_settings_are_python_values():
    data = shoal.array(DATA)
    assert_allclose(nd.sum(data, axis=np.int64(1), keepdims=True), DATA.sum(1)[:, None], atol=1e-6)
    assert_array_equal(nd.slice(data, begin=(None, 1), end=[4, None]), DATA[:4, 1:])
    assert_array_equal(nd.sort(data, axis=None), np.sort(DATA, axis=None))
    assert_array_equal(nd.concat(data, data, dim=0), np.concatenate([DATA, DATA]))
    assert nd.cast(data, dtype=np.int32).dtype == np.int32
    assert [part.shape for part in nd.split(data, num_outputs=2, axis=0)] == [(4, 5)] * 2
    assert len(nd.topk(data, ret_typ="both")) == 2
    assert nd.topk(data).shape == (8, 1)
    nd.relu(data, out=data)
    assert_array_equal(data, np.maximum(DATA, 0))


def test_a_wrong_call_names_its_cause():
    data = shoal.array(DATA)
    with pytest.raises(shoal.Error, match="act_type is 'rule'"):
        nd.Activation(data, act_type="rule")
    with pytest.raises(TypeError, match="axis is of type dict"):
        nd.sum(data, axis={})
    with pytest.raises(TypeError, match="input weight is of type NoneType"):
        nd.FullyConnected(data, bias=data, num_hidden=3)
    with pytest.raises(TypeError, match="expected a Symbol"):
        sym.relu(data)


def test_a_seed_repeats_random_calls():
    draws = []
    for seed in (1, 1, 2):
        shoal.seed(seed)
        draws.append(nd.random_normal(shape=4).asnumpy().tolist())
    assert draws[0] == draws[1] != draws[2]


def test_autograd_gives_the_gradient_though_values_were_looked_at():
    weight = shoal.array(WEIGHT)
    weight.attach_grad()
    with autograd.record():
        assert autograd.is_recording() and autograd.is_training()
        scores = nd.FullyConnected(shoal.array(DATA), weight, num_hidden=3, no_bias=True)
        loss = nd.sum(scores * scores)
    assert not autograd.is_recording()
    assert_allclose(np.asarray(scores), DATA @ WEIGHT.T, rtol=1e-5)
    (returned,) = autograd.grad(loss, [weight], retain_graph=True)
    loss.backward()
    expected = 2 * WEIGHT @ DATA.T @ DATA
    assert_allclose(returned, expected, rtol=1e-4)
    assert_allclose(weight.grad, expected, rtol=1e-4)
    shoal.Updater("sgd", {"weight": weight}, lr=0.5).step()
    assert_allclose(weight, WEIGHT - 0.5 * expected, rtol=1e-4)


def test_autograd_refuses_an_overwritten_operand():
    weight, data = shoal.array(WEIGHT), shoal.array(WEIGHT)
    weight.attach_grad()
    with autograd.record():
        product = weight * data
    data[:] = 0
    with pytest.raises(shoal.Error, match="overwritten"):
        product.backward()


def test_deferred_calls_run_when_read_and_become_a_symbol():
    data = shoal.from_dlpack(DATA.copy())
    deferred.set_variable(data, "data")
    with deferred.scope():
        doubled = data * 2
        result = nd.tanh(doubled)
    assert not deferred.is_computed(doubled)
    assert_array_equal(np.asarray(doubled), DATA * 2)
    assert not deferred.is_computed(result)
    executor = shoal.Executor(deferred.get_symbol(result), {"data": DATA.shape})
    assert_array_equal(executor.forward(data=DATA)[0], result)


def network():
    hidden = sym.FullyConnected(
        sym.Variable("data"), bias=sym.Variable("b_bias"), num_hidden=3, name="z"
    )
    return sym.BatchNorm(hidden, name="norm") * 2 + 1


def test_a_symbol_describes_itself(tmp_path):
    network().save(tmp_path / "net.json")
    net = shoal.Symbol.load(tmp_path / "net.json")
    assert net.list_arguments() == ["data", "z_weight", "b_bias", "norm_gamma", "norm_beta"]
    arguments, outputs, states = net.infer_shape(data=(8, 5))
    assert arguments["z_weight"] == (3, 5)
    assert list(outputs.values()) == [(8, 3)]
    assert states == {"norm_moving_mean": (3,), "norm_moving_var": (3,)}
    both = sym.Group([net, net.get_internals()["z_output"]])
    assert both[-1].list_outputs() == ["z_output"]
    assert "(8, 3)" in net.to_dot(data=(8, 5))


def test_names_stay_text_in_a_drawing():
    name = "<script>alert(1)</script> &amp; é"
    drawing = ElementTree.fromstring(sym.relu(sym.Variable("x"), name=name)._repr_svg_())
    assert name in [element.text for element in drawing.iter()]
    assert not [element for element in drawing.iter() if "script" in element.tag]
    quoting = sym.relu(sym.Variable("x"), name='a", URL="b\\')._repr_svg_()
    assert "href" not in quoting


def test_without_graphviz_a_notebook_is_told_so(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.warns(UserWarning, match="Graphviz"):
        assert network()._repr_svg_() is None


def test_an_executor_computes_both_passes():
    net = sym.FullyConnected(sym.Variable("data"), num_hidden=3, name="fc")
    executor = shoal.Executor(net, {"data": DATA.shape}, frozen=["fc_bias"])
    executor.set_params({"arg:fc_weight": WEIGHT, "fc_bias": [1, 2, 3]})
    (output,) = executor.forward(True, data=np.asfortranarray(DATA, "f8"))
    executor.backward(output)
    expected = DATA @ WEIGHT.T + [1, 2, 3]
    assert_allclose(output, expected, atol=1e-5)
    assert list(executor.weights) == ["fc_weight"]
    assert_allclose(executor.grad_dict["fc_weight"], expected.T @ DATA, rtol=1e-4)
    assert_allclose(
        executor.reshape(data=(2, 5)).forward(data=DATA[:2])[0], expected[:2], atol=1e-5
    )
    with pytest.raises(ValueError, match=r"data has shape \(5, 8\); expected \(8, 5\)"):
        executor.forward(data=DATA.T)
    with pytest.raises(KeyError, match="date"):
        executor.forward(date=DATA)
    with pytest.raises(KeyError, match="fc_bias"):
        executor.set_params({"fc_weight": WEIGHT})


def test_an_executor_initialises_by_tag_and_by_name():
    net = sym.BatchNorm(sym.Variable("data"), beta=sym.Variable("b", init="one"), name="norm")
    executor = shoal.Executor(net, {"data": DATA.shape})
    executor.initialize()
    assert {name: value.asnumpy()[0] for name, value in executor.params.items()} == {
        "arg:norm_gamma": 1,
        "arg:b": 1,
        "aux:norm_moving_mean": 0,
        "aux:norm_moving_var": 1,
    }
