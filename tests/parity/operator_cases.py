"""Random settings and inputs for each operator. A case is (type, settings, inputs)."""

import numpy as np

MAKERS = []


def cases_for(names):
    """The function makes one case, as (settings, inputs), for any of the named operators."""

    def register(make):
        MAKERS.extend((name, make) for name in names.split())
        return make

    return register


class Dice:
    def __init__(self, seed):
        self.random = np.random.RandomState(seed)

    def int(self, least, most):
        return int(self.random.randint(least, most + 1))

    def real(self, least, most):
        return round(float(self.random.uniform(least, most)), 3)

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def flag(self):
        return self.pick(False, True)

    def tuple(self, count, least, most):
        return tuple(self.int(least, most) for _ in range(count))

    def shape(self, fewest=1, most=4, least=1):
        return self.tuple(self.int(fewest, most), least, 5)

    def axis(self, shape):
        return self.int(-len(shape), len(shape) - 1)

    def axes(self, shape):
        order = self.random.permutation(len(shape))
        return tuple(int(axis) for axis in order[: self.int(1, len(shape))])

    def values(self, shape, least=-2.0, most=2.0):
        return self.random.uniform(least, most, shape).astype(np.float32)

    def whole(self, shape, least, most):
        return self.random.randint(least, most + 1, shape).astype(np.float32)

    def thinned(self, shape):
        """A shape that broadcasts to it."""
        return tuple(self.pick(1, extent, extent) for extent in shape)


@cases_for("""abs arcsinh arctan cos cosh degrees erf exp expm1 hard_sigmoid negative radians
    relu sigmoid sin sinh softsign square tanh zeros_like ones_like _copy
    make_loss BlockGrad Flatten""")
def any_values(_, d):
    return {}, [d.values(d.shape())]


@cases_for("ceil fix floor logical_not rint round sign trunc")
def halves(_, d):
    return {}, [d.whole(d.shape(), -9, 9) / 4]


@cases_for("arccos arcsin arctanh tan log1p")
def below_one(_, d):
    return {}, [d.values(d.shape(), -0.9, 0.9)]


@cases_for("arccosh cbrt gamma gammaln log log10 log2 rcbrt reciprocal rsqrt sqrt")
def above_one(_, d):
    return {}, [d.values(d.shape(), 1.1, 4)]


@cases_for("clip smooth_l1 Activation Cast MakeLoss")
def with_settings(name, d):
    settings = {
        "clip": {"a_min": d.real(-1, 0), "a_max": d.real(0, 1)},
        "smooth_l1": {"scalar": d.real(0.5, 2)},
        "Activation": {"act_type": d.pick("relu", "sigmoid", "tanh", "softrelu", "softsign")},
        "Cast": {"dtype": d.pick("float16", "float64", "int32", "int8", "int64")},
        "MakeLoss": {
            "grad_scale": d.real(0, 2),
            "normalization": d.pick("null", "batch", "valid"),
            "valid_thresh": d.real(-1, 1),
        },
    }
    return settings[name], [d.values(d.shape())]


@cases_for("Cast")
def halves_of_any_size(_, d):
    values = d.values((200,)) * 2 ** d.whole((200,), -26, 14)
    narrows = d.flag()
    return {"dtype": "float16" if narrows else "float32"}, [
        values.astype("f4" if narrows else "f2")
    ]


def operand(name, d, shape):
    if any(part in name for part in ("power", "div")):
        return d.values(shape, 0.5, 2)
    # Ties and zeros.
    if any(part in name for part in ("equal", "greater", "lesser", "logical", "imum")):
        return d.whole(shape, -1, 1)
    return d.values(shape)


STEMS = [
    "mod",
    "power",
    "maximum",
    "minimum",
    "hypot",
    "equal",
    "not_equal",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "logical_and",
    "logical_or",
    "logical_xor",
]


@cases_for(
    "elemwise_add elemwise_sub elemwise_mul elemwise_div " + " ".join(f"_{s}" for s in STEMS)
)
def binary(name, d):
    shape = d.shape()
    return {}, [operand(name, d, shape), operand(name, d, shape)]


@cases_for(" ".join(f"broadcast_{s}" for s in ["add", "sub", "mul", "div", *STEMS]))
def broadcast(name, d):
    shape = d.shape()
    shapes = [d.thinned(shape), d.thinned(shape)[d.int(0, len(shape) - 1) :]]
    return {}, [operand(name, d, each) for each in shapes[:: d.pick(1, -1)]]


@cases_for(
    " ".join(
        f"_{s}_scalar"
        for s in [*["plus", "minus", "mul", "div", "rminus", "rdiv", "rmod", "rpower"], *STEMS]
    )
)
def scalar(name, d):
    return {"scalar": float(operand(name, d, (1,))[0])}, [operand(name, d, d.shape())]


@cases_for("LeakyReLU " * 3)
def leaky(_, d):
    kind = d.pick("leaky", "elu", "selu", "gelu", "prelu")
    return {"act_type": kind, "slope": d.real(0.1, 1)}, [d.values(d.shape(2))]


@cases_for("where")
def where(_, d):
    shape = d.shape()
    return {}, [d.whole(d.pick(shape, shape[:1]), -1, 1), d.values(shape), d.values(shape)]


@cases_for("add_n stack Concat")
def several(name, d):
    shape = d.shape()
    settings = {"stack": {"axis": d.int(-1, len(shape))}, "Concat": {"dim": d.axis(shape)}}
    return settings.get(name, {}), [d.values(shape) for _ in range(d.int(1, 4))]


@cases_for("_rnn_param_concat")
def vectors(_name, d):
    return {"dim": 0}, [d.values(d.tuple(1, 1, 9)) for _ in range(d.int(1, 4))]


@cases_for("transpose SwapAxis reverse tile repeat expand_dims slice_axis squeeze")
def views(name, d):
    shape = d.shape()
    axis = d.axis(shape)
    begin = d.int(0, shape[axis] - 1)
    settings = {
        "transpose": {"axes": d.pick((), tuple(int(a) for a in d.random.permutation(len(shape))))},
        "SwapAxis": {"dim1": axis, "dim2": d.axis(shape)},
        "reverse": {"axis": d.axes(shape)},
        "tile": {"reps": d.tuple(d.int(1, 2), 1, 3)},
        "repeat": {"repeats": d.int(1, 3), "axis": d.pick(None, axis, axis)},
        "expand_dims": {"axis": d.int(-len(shape) - 1, len(shape))},
        "slice_axis": {
            "axis": axis,
            "begin": d.pick(begin, begin - shape[axis]),
            "end": d.pick(None, d.int(begin + 1, shape[axis])),
        },
        "squeeze": {"axis": axis if shape[axis] == 1 else None},
    }
    return settings[name], [d.values(shape)]


@cases_for("slice slice")
def slices(_, d):
    shape = d.shape(least=2)
    rows = []
    for extent in shape[: d.int(1, len(shape))]:
        low = d.int(0, extent - 2)
        high = d.int(low + 1, extent - 1)
        step = d.pick(None, 1, 2, -1, -2)
        ends = (high, low) if (step or 1) < 0 else (low, high)
        rows.append((*(d.pick(None, end, end - extent) for end in ends), step))
    return dict(zip(("begin", "end", "step"), zip(*rows, strict=False), strict=False)), [
        d.values(shape)
    ]


@cases_for("Reshape " * 4)
def reshape(_, d):
    a, b, c = d.tuple(3, 1, 4)
    settings = d.pick(
        {"shape": (0, -1)},
        {"shape": (-3, -2)},
        {"shape": (0, -4, 2, -1, -2)},
        {"shape": (-1, 0), "reverse": True},
        {"shape": (b, -1, 1, 2)},
        {"target_shape": (a, 0)},
        {"target_shape": (0, 0, c), "keep_highest": True},
    )
    return settings, [d.values((a, 2 * b, c))]


@cases_for("broadcast_to broadcast_axis broadcast_like reshape_like slice_like SliceChannel")
def shapes(name, d):
    shape = d.shape()
    thin = d.thinned(shape)
    ones = tuple(axis for axis, extent in enumerate(thin) if extent == 1)
    axis = d.axis(shape)
    return {
        "broadcast_to": ({"shape": shape}, [d.values(thin)]),
        "broadcast_axis": ({"axis": ones, "size": d.tuple(len(ones), 1, 4)}, [d.values(thin)]),
        "broadcast_like": ({}, [d.values(thin), d.values(shape)]),
        "reshape_like": ({}, [d.values(shape), d.values(shape[::-1])]),
        "slice_like": ({"axes": d.pick((), d.axes(shape))}, [d.values(shape), d.values(thin)]),
        "SliceChannel": (
            {"num_outputs": shape[axis], "axis": axis, "squeeze_axis": len(shape) > 1 and d.flag()},
            [d.values(shape)],
        ),
    }[name]


@cases_for("sum mean prod nansum nanprod max min norm")
def reductions(name, d):
    shape = d.pick(d.shape(), d.shape(), (3, 700) if "prod" not in name else (3,))
    data = d.whole(shape, -2, 2) if name in ("max", "min") else d.values(shape)
    if name.startswith("nan"):
        data[d.values(shape) > 1] = np.nan
    settings = {"axis": d.pick(None, d.axes(shape), d.axis(shape)), "keepdims": d.flag()}
    if name == "norm":
        settings["ord"] = d.int(1, 2)
    elif isinstance(settings["axis"], int) and len(shape) > 1:
        settings["exclude"] = d.flag()
    return settings, [data]


@cases_for("argmax argmin argmax_channel topk topk sort argsort")
def orders(name, d):
    shape = d.shape(2, 2 if name == "argmax_channel" else 4)
    axis = d.axis(shape)
    settings = {} if name == "argmax_channel" else {"axis": axis}
    if name in ("argmax", "argmin"):
        settings["keepdims"] = d.flag()
    if name in ("topk", "sort", "argsort"):
        settings["is_ascend"] = d.flag()
    if name == "topk":
        settings.update(k=d.int(1, shape[axis]), ret_typ=d.pick("indices", "value", "mask", "both"))
    return settings, [d.values(shape)]


@cases_for("take Embedding pick batch_take gather_nd one_hot")
def indexing(name, d):
    shape = d.shape(2)
    axis = d.axis(shape)
    rest = tuple(np.delete(shape, axis))
    mode = d.pick("clip", "wrap")
    wild = d.whole(d.shape(1, 2), -3, 7)
    coordinates = np.stack([d.whole((4,), 0, extent - 1) for extent in shape[: d.int(1, 2)]])
    return {
        "take": ({"axis": axis, "mode": mode}, [d.values(shape), wild]),
        "Embedding": ({"input_dim": d.int(1, 6), "output_dim": d.int(1, 40)}, [wild + 0.5]),
        "pick": (
            {"axis": axis, "mode": mode, "keepdims": d.flag()},
            [d.values(shape), d.whole(rest, -3, 7)],
        ),
        "batch_take": (
            {},
            [d.values(shape[:2]), d.whole(shape[:1], 0, shape[1] - 1).astype(np.int32)],
        ),
        "gather_nd": ({}, [d.values(shape), coordinates]),
        "one_hot": (
            {"depth": d.int(1, 6), "on_value": d.real(0, 2), "off_value": d.real(-1, 0)},
            [wild],
        ),
    }[name]


@cases_for("SequenceMask SequenceLast SequenceReverse")
def sequences(name, d):
    shape = d.shape(2 if name != "SequenceLast" else 3)
    axis = 0 if name == "SequenceReverse" else d.int(0, 1)
    settings = {"axis": axis, "use_sequence_length": d.pick(False, True, True)}
    if name == "SequenceMask":
        settings["value"] = d.real(-1, 1)
    lengths = [d.whole((shape[1 - axis],), 1, shape[axis])]
    return settings, [d.values(shape), *lengths[: settings["use_sequence_length"]]]


@cases_for("Pad Pad")
def pad(_, d):
    shape = d.shape(4, 5, least=3)
    settings = {
        "mode": d.pick("constant", "edge", "reflect"),
        "pad_width": (0, 0, 0, 0, *d.tuple(2 * len(shape) - 4, 0, 2)),
        "constant_value": d.real(-1, 1),
    }
    return settings, [d.values(shape)]


@cases_for("softmax softmax softmin log_softmax")
def softmax(name, d):
    shape = d.shape(2)
    axis = d.axis(shape)
    settings = {"axis": axis, "temperature": d.pick(None, d.real(0.5, 2))}
    if name != "softmax" or d.flag():
        return settings, [d.values(shape)]
    settings["axis"] = axis % len(shape)  # With lengths, MXNet takes no other negative one than -1.
    lengths = d.whole(tuple(np.delete(shape, axis)), 1, shape[axis]).astype(np.int32)
    return {**settings, "use_length": True}, [d.values(shape), lengths]


@cases_for("SoftmaxActivation InstanceNorm L2Normalization LRN BatchNorm BatchNorm Dropout")
def normalizations(name, d):
    shape = (2, d.int(5, 7), *d.tuple(2, 1, 4)) if name == "LRN" else d.shape(3, least=2)
    settings = {
        "SoftmaxActivation": {"mode": d.pick("instance", "channel")},
        "InstanceNorm": {"eps": d.real(0.001, 0.1)},
        "L2Normalization": {"mode": d.pick("instance", "channel", "spatial")},
        "LRN": {
            "nsize": d.pick(1, 3, 5),
            "alpha": d.real(0, 2),
            "beta": d.real(0, 1),
            "knorm": d.real(1, 2),
        },
        "BatchNorm": {
            "axis": d.axis(shape),
            "fix_gamma": d.flag(),
            "use_global_stats": d.flag(),
            "momentum": d.real(0.5, 1),
        },
        "Dropout": {"p": 0},
    }
    if name == "SoftmaxActivation" and settings[name]["mode"] == "instance":
        shape = shape[:2]  # With more axes, MXNet's gradient does not fit its output.
    return settings[name], [d.values(shape)]


@cases_for("LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput")
def regression(_, d):
    return {"grad_scale": d.real(0, 2)}, [d.values(d.shape(2))]


@cases_for("SoftmaxOutput " * 3)
def softmax_output(_, d):
    mode = d.pick(None, "multi_output", "preserve_shape")
    shape = d.shape(2, 4 if mode else 2, least=2)
    labels = {None: shape[:1], "multi_output": shape[:1] + shape[2:], "preserve_shape": shape[:-1]}
    settings = {
        "grad_scale": d.real(0, 2),
        "normalization": d.pick("null", "batch", "valid"),
        "use_ignore": d.flag(),
        "ignore_label": 0,
        "smooth_alpha": d.pick(0, 0.2),
        **({mode: True} if mode else {}),
    }
    return settings, [d.values(shape), d.whole(labels[mode], 0, 1)]


@cases_for("FullyConnected")
def dense(_, d):
    return {"num_hidden": d.int(1, 20), "no_bias": d.flag(), "flatten": d.flag()}, [
        d.values(d.shape(2))
    ]


@cases_for("Convolution Deconvolution " * 4)
def convolution(name, d):
    axes = d.int(1, 3 if name == "Convolution" else 2)
    groups = d.pick(1, 1, 2, 3)
    settings = {
        "kernel": d.tuple(axes, 1, 3),
        "stride": d.tuple(axes, 1, 3),
        "dilate": d.tuple(axes, 1, 2),
        "pad": d.tuple(axes, 0, 2),
        "num_group": groups,
        "num_filter": groups * d.int(1, 3),
        "no_bias": d.flag(),
    }
    if name == "Deconvolution":
        settings["adj"] = tuple(d.int(0, stride - 1) for stride in settings["stride"])
        # With both a stride and a dilation, MXNet's output does not fit its own gradients.
        steps = zip(settings["stride"], settings["dilate"], strict=True)
        settings["dilate"] = tuple(dilate if stride == 1 else 1 for stride, dilate in steps)
    return settings, [d.values((d.int(1, 3), groups * d.int(1, 3), *d.tuple(axes, 5, 7)))]


@cases_for("Pooling " * 4)
def pooling(_, d):
    axes = d.int(1, 3)
    settings = {
        "kernel": d.tuple(axes, 2, 3),
        "stride": d.tuple(axes, 1, 2),
        "pad": d.tuple(axes, 0, 1),
        "pool_type": d.pick("max", "avg", "sum", "lp"),
        "p_value": d.int(1, 3),
        "global_pool": d.pick(False, False, True),
        "pooling_convention": d.pick("valid", "valid", "full"),
        "count_include_pad": d.flag(),
    }
    if settings["pooling_convention"] == "full":
        settings["pad"] = (0,) * axes  # Or a window could lie wholly in the padding.
    return settings, [d.values((*d.tuple(2, 1, 3), *d.tuple(axes, 3, 7)), 0.1, 2)]


@cases_for("UpSampling " * 2)
def upsampling(_, d):
    n, c, h, w = d.tuple(4, 1, 3)
    settings = {"scale": d.int(2, 4), "sample_type": d.pick("nearest", "bilinear"), "num_filter": c}
    inputs = [d.values((n, c, 2 * h, 2 * w))]
    if settings["sample_type"] == "nearest" and d.flag():
        settings["multi_input_mode"] = d.pick("concat", "sum")
        inputs.append(d.values((n, c, h, w)))
    return settings, inputs


@cases_for("_contrib_BilinearResize2D " * 3)
def resize(_, d):
    mode = d.pick(
        "size",
        "size",
        "like",
        "odd_scale",
        "to_even_down",
        "to_even_up",
        "to_odd_down",
        "to_odd_up",
    )
    settings = {
        "mode": mode,
        "height": d.int(1, 9),
        "width": d.int(1, 9),
        "align_corners": d.flag(),
    }
    if mode == "odd_scale" or d.flag():
        settings.update(scale_height=d.real(0.6, 2), scale_width=d.real(0.6, 2))
    planes = d.tuple(2, 1, 3)
    return settings, [d.values(planes + d.tuple(2, 2, 5)) for _ in range(1 + (mode == "like"))]


@cases_for("Crop depth_to_space space_to_depth SpatialTransformer")
def images(name, d):
    data = d.values((d.int(1, 3), 4 * d.int(1, 2), 2 * d.int(2, 3), 2 * d.int(2, 3)))
    if name == "Crop":
        settings = {"h_w": d.tuple(2, 1, 3), "offset": d.tuple(2, 0, 1), "center_crop": d.flag()}
        return settings, [data, d.values((1, 1, 2, 3))][: d.int(1, 2)]
    if name == "SpatialTransformer":
        settings = {
            "target_shape": d.tuple(2, 2, 5),
            "transform_type": "affine",
            "sampler_type": "bilinear",
        }
        return settings, [data, d.values((len(data), 6), -1, 1)]
    return {"block_size": 2}, [data]


@cases_for("_contrib_box_nms " * 3)
def boxes(_, d):
    rows = (*d.shape(0, 2), d.int(1, 30))
    corner = d.values((*rows, 2), 0, 1)
    parts = [d.whole((*rows, 1), 0, 2), d.values((*rows, 1), 0, 1), corner]
    settings = {
        "overlap_thresh": d.real(0.1, 0.6),
        "valid_thresh": d.real(0, 0.4),
        "topk": d.pick(-1, d.int(1, 20)),
        "id_index": d.pick(-1, 0),
        "background_id": d.pick(-1, 0),
        "force_suppress": d.flag(),
        "in_format": d.pick("corner", "center"),
        "out_format": d.pick("corner", "center"),
    }
    return settings, [np.concatenate([*parts, corner + d.values((*rows, 2), 0.2, 1)], axis=-1)]


@cases_for("_zeros _ones _full _arange _eye")
def sources(name, d):
    settings = {
        "_full": {"shape": d.shape(), "value": d.real(-9, 9)},
        "_arange": {
            "start": d.real(1, 3),
            "stop": d.pick(None, 9),
            "step": d.real(0.3, 2),
            "repeat": d.int(1, 3),
        },
        "_eye": {"N": d.int(1, 5), "M": d.int(0, 5), "k": d.int(-2, 2)},
    }
    return {"dtype": "float32", **settings.get(name, {"shape": d.shape()})}, []


def random_cases(d):
    """Those whose outputs are compared by distribution."""
    size = {"shape": (100, 200)}
    laws = [
        ("uniform", {"low": d.real(-3, 0), "high": d.real(1, 3)}),
        ("normal", {"loc": d.real(-3, 3), "scale": d.real(0.5, 3)}),
        ("exponential", {"lam": d.real(0.5, 3)}),
        *(
            ("gamma", {"alpha": d.real(*limits), "beta": d.real(0.5, 3)})
            for limits in ((0.2, 1), (1, 9))
        ),
        *(("poisson", {"lam": d.real(*limits)}) for limits in ((0.5, 9), (200, 900))),
        ("negative_binomial", {"k": d.int(1, 9), "p": d.real(0.2, 0.8)}),
        ("generalized_negative_binomial", {"mu": d.real(1, 9), "alpha": d.real(0.2, 2)}),
    ]
    for law, settings in laws:
        yield f"_random_{law}", {**size, **settings}, []
        yield f"_sample_{law}", size, [np.float32([value, value]) for value in settings.values()]
    yield "_random_randint", {**size, "low": d.int(-9, 0), "high": d.int(1, 9)}, []
    chances = d.values((2, 7), 0, 1)
    chances /= chances.sum(axis=1, keepdims=True)
    yield "_sample_multinomial", {**size, "get_prob": True}, [chances]
    yield "_shuffle", {}, [d.values((20000,))]
    # rrelu is left out, because it crashes MXNet 1.9.1.
    yield "Dropout", {"p": d.real(0.2, 0.8)}, [np.ones(size["shape"], np.float32)]
