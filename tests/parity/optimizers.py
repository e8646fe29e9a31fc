"""Writes MXNet's results for one group of seeded random cases: optimizers.py GROUP.

cases.json lists the cases. cases.params holds the arrays of case N, as "N/NAME".
"""

import json
import sys

import mxnet as mx
import numpy as np

STEPS = 6
random = np.random.default_rng(1)


def pick(*choices):
    return choices[random.integers(len(choices))]


def between(low, high):
    return round(float(random.uniform(low, high)), 4)


def some_of(**settings):
    """Leaves out about a third, so that the defaults are compared too."""
    return {name: value for name, value in settings.items() if random.random() < 0.67}


def random_shape():
    return tuple(random.integers(1, 20, size=random.integers(1, 4)))


def normal(shape):
    return mx.nd.array(random.normal(size=shape))


def gradient_like(weight):
    """With some zeros, whose sign is a case of its own."""
    return normal(weight.shape) * mx.nd.array(random.random(weight.shape) > 0.05)


def common_settings():
    return some_of(wd=between(0, 0.2), rescale_grad=between(0.2, 2), clip_gradient=between(0.3, 2))


def own_settings(optimizer):
    momentum = {"momentum": pick(0, between(0.1, 0.95), between(0.1, 0.95))}
    epsilon = {"epsilon": between(0.001, 0.1)}
    moments = {"beta1": between(0.5, 0.95), "beta2": between(0.8, 0.999), **epsilon}
    rmsprop = {"gamma1": between(0.5, 0.95), "clip_weights": between(0.5, 2), **epsilon}
    bounds = {"lower_bound": between(1, 8), "upper_bound": between(8, 12)}
    settings = {
        "adadelta": {"rho": between(0.5, 0.95), **epsilon},
        "adagrad": {"eps": between(0.001, 0.1)},
        "adam": moments,
        "ftrl": {"lamda1": between(0.01, 1), "beta": between(0.1, 2)},
        "lamb": {"bias_correction": pick(True, False), **bounds, **moments},
        "rmsprop": rmsprop,
        "rmspropalex": {"gamma2": between(0.5, 0.95), **rmsprop},
        "signsgd": {},
        "signum": {"wd_lh": between(0, 0.2), **momentum},
    }
    return some_of(**settings.get(optimizer, momentum))


def random_schedule(lr, last_step):
    """Returns MXNet's scheduler, and the same as Shoal's settings."""
    warmup = some_of(
        warmup_steps=int(random.integers(0, last_step // 2)),
        warmup_begin_lr=between(0, lr / 2),
        warmup_mode=pick("linear", "constant"),
    )
    factor = between(0.1, 0.9)
    total = int(random.integers(last_step // 2, last_step + 2))
    final = some_of(final_lr=between(0, lr / 2))
    kind = pick("steps", "period", "polynomial", "cosine")
    schedulers = mx.lr_scheduler
    if kind == "steps":
        steps = sorted(int(step) for step in set(random.integers(1, last_step, size=3)))
        scheduler = schedulers.MultiFactorScheduler(steps, factor, lr, **warmup)
        settings = {"lr_schedule": "step", "lr_steps": tuple(steps), "lr_factor": factor}
    elif kind == "period":
        period = int(random.integers(1, last_step // 2))
        floor = final.get("final_lr", 0)
        scheduler = schedulers.FactorScheduler(period, factor, floor, lr, **warmup)
        settings = {"lr_schedule": "step", "lr_period": period, "lr_factor": factor, **final}
    elif kind == "polynomial":
        power = pick(1, 2, between(0.5, 3))
        scheduler = schedulers.PolyScheduler(total, lr, power, **final, **warmup)
        settings = {"lr_schedule": kind, "total_steps": total, "lr_power": power, **final}
    else:
        scheduler = schedulers.CosineScheduler(total, lr, **final, **warmup)
        settings = {"lr_schedule": kind, "total_steps": total, **final}
    return scheduler, {"lr": lr, **settings, **warmup}


def schedules():
    for _ in range(100):
        scheduler, settings = random_schedule(between(0.01, 1), 40)
        yield "sgd", settings, {"rates": [scheduler(step) for step in range(1, 51)]}


def optimizer_case(name):
    settings = {**common_settings(), **own_settings(name)}
    if name == "rmspropalex":
        name, settings["centered"] = "rmsprop", True
    if settings.get("momentum") == 0:
        settings.pop("wd_lh", None)  # MXNet refuses it.
    arguments = dict(settings)
    if random.random() < 0.75:
        settings["lr"] = arguments["learning_rate"] = between(0.01, 0.3)
        # MXNet's FTRL divides by a rate of 0.
        if name != "ftrl" and random.random() < 0.5:
            arguments["lr_scheduler"], schedule = random_schedule(settings["lr"], STEPS)
            settings.update(schedule)
    optimizer = mx.optimizer.create(name, **arguments)
    multipliers = [between(0.5, 2), pick(0, between(0.5, 2))]
    optimizer.set_lr_mult({0: multipliers[0]})
    optimizer.set_wd_mult({0: multipliers[1]})
    update = mx.optimizer.get_updater(optimizer)
    weight = normal(random_shape()) * pick(0, 1, 1, 1, 1)
    arrays = {"multipliers": multipliers, "weight0": weight.copy()}
    for step in range(1, STEPS + 1):
        gradient = arrays[f"gradient{step}"] = gradient_like(weight)
        update(0, gradient.copy(), weight)
        arrays[f"weight{step}"] = weight.copy()
    return name, settings, arrays


def optimizers():
    adaptive = ["adadelta", "adagrad", "adam", "ftrl", "lamb", "rmsprop", "rmspropalex"]
    for name in ["sgd", "nag", "signum", *adaptive]:
        for _ in range(16):
            yield optimizer_case(name)


def operator_case(name, state_names):
    settings = {"lr": between(0.01, 0.3), **common_settings(), **own_settings(name)}
    if name == "sgd":
        settings.pop("momentum", None)
    if name in ("sgd", "sgd_mom", "adam"):
        settings.update(some_of(lazy_update=False))
    weight = normal(random_shape())
    states = {state: mx.nd.zeros_like(weight) for state in state_names}
    arrays = {"weight0": weight}
    for step in range(1, STEPS + 1):
        gradient = arrays[f"gradient{step}"] = gradient_like(weight)
        weight = getattr(mx.nd, f"{name}_update")(weight, gradient, **states, **settings)
        arrays[f"weight{step}"] = weight
    final_states = {f"op_{state}": array for state, array in states.items()}
    return f"{name}_update", settings, {**arrays, **final_states}


def operators():
    states = {
        "sgd": [],
        "sgd_mom": ["mom"],
        "nag_mom": ["mom"],
        "adam": ["mean", "var"],
        "rmsprop": ["n"],
        "rmspropalex": ["n", "g", "delta"],
        "ftrl": ["z", "n"],
        "signsgd": [],
        "signum": ["mom"],
    }
    for name, state_names in states.items():
        for _ in range(10):
            yield operator_case(name, state_names)


def metric_batch(name, settings, classes):
    """Returns labels and predictions."""
    rows = int(random.integers(1, 30))
    if name in ("mae", "mse", "rmse"):
        shape = pick((rows,), (rows, 1), (rows, classes))
        return normal(shape), normal(shape)
    shape = pick((rows,), (rows, 3)) if name in ("accuracy", "perplexity") else (rows,)
    labels = mx.nd.array(random.integers(classes, size=shape))
    if name == "accuracy" and random.random() < 0.2:
        return labels, mx.nd.array(random.integers(classes, size=shape))
    scores = normal((*shape, classes)).softmax()
    if name == "accuracy":
        scores = mx.nd.moveaxis((scores * 5).round(), -1, settings.get("axis", 1))  # With ties.
    if name == "perplexity":
        scores = scores.reshape((-1, classes))
    return labels, scores


def metric_case(name):
    settings = {
        "accuracy": some_of(axis=pick(1, -1)),
        "ce": some_of(eps=between(0, 0.1)),
        "f1": some_of(average=pick("macro", "micro", "micro")),
        "perplexity": {"ignore_label": pick(None, 0, 1)},
        "top_k_accuracy": {"top_k": pick(2, 3)},
    }.get(name, {})
    metric = mx.metric.create(name, **settings)
    classes = 2 if name == "f1" else int(random.integers(4, 10))
    arrays = {}
    for step in range(1, STEPS + 1):
        labels, predictions = metric_batch(name, settings, classes)
        metric.update([labels], [predictions])
        arrays.update({f"labels{step}": labels, f"predictions{step}": predictions})
    return name, settings, {**arrays, "value": [metric.get()[1]]}


def metrics():
    for name in ["accuracy", "top_k_accuracy", "ce", "perplexity", "f1", "mae", "mse", "rmse"]:
        for _ in range(8):
            yield metric_case(name)


def initializer_case(initializer, shape):
    values = mx.nd.zeros(shape)
    initializer(mx.init.InitDesc("a_weight"), values)
    return initializer.dumps(), {}, {"values": values}


def fixed_initializers():
    yield initializer_case(mx.init.Zero(), random_shape())
    yield initializer_case(mx.init.One(), random_shape())
    yield initializer_case(mx.init.Constant(between(-2, 2)), random_shape())
    yield initializer_case(mx.init.Constant(normal((2, 3))), (2, 3))
    for size in range(1, 8):
        yield initializer_case(mx.init.Bilinear(), (2, 3, pick(size, 4), size))
        yield initializer_case(mx.init.LSTMBias(**some_of(forget_bias=between(0, 3))), (4 * size,))


def random_initializers():
    mx.random.seed(1)
    for _ in range(6):
        fan = some_of(factor_type=pick("avg", "in", "out"))
        scale = some_of(scale=between(0.1, 2))
        xavier = some_of(rnd_type=pick("uniform", "gaussian"), magnitude=between(1, 6))
        for initializer in (
            mx.init.Uniform(**scale),
            mx.init.Normal(**some_of(sigma=between(0.1, 2))),
            mx.init.Xavier(**fan, **xavier),
            mx.init.MSRAPrelu(**fan, **some_of(slope=between(0, 1))),
            mx.init.Orthogonal(**scale, rand_type="normal"),
        ):
            yield initializer_case(initializer, pick((60, 500), (400, 70), (50, 60, 3, 3)))


def main(group):
    groups = [schedules, optimizers, operators, metrics, fixed_initializers, random_initializers]
    cases = []
    saved = {}
    for name, settings, arrays in {make.__name__: make for make in groups}[group]():
        saved.update({f"{len(cases)}/{key}": mx.nd.array(value) for key, value in arrays.items()})
        cases.append({"name": name, "settings": {key: str(settings[key]) for key in settings}})
    mx.nd.save("cases.params", saved)
    with open("cases.json", "w") as file:
        json.dump(cases, file)


if __name__ == "__main__":
    main(sys.argv[1])
