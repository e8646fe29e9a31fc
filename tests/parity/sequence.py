"""Runs RNN, LayerNorm, dot and batch_dot in MXNet, and writes them as operators.py does."""

import os
import sys

from operator_cases import Dice
from operators import make_symbol, write


def rnn(index, dice):
    mode = ["lstm", "gru", "rnn_relu", "rnn_tanh"][index % 4]
    units = dice.pick(1, 3, 8, 17, 32, 45, 70)
    settings = {
        "mode": mode,
        "state_size": units,
        "num_layers": dice.int(1, 3),
        "bidirectional": dice.flag(),
        "state_outputs": dice.flag(),
    }
    data = dice.values((*dice.tuple(2, 1, 9), dice.int(1, 20)), -1, 1)
    shapes = make_symbol("RNN", settings, [data]).infer_shape(in0=data.shape)[0]
    return "RNN", settings, [data, dice.values(shapes[1], -(units**-0.5), units**-0.5)]


def layer_norm(index, dice):
    shape = list(dice.tuple(1 + index % 4, 1, 6))
    axis = dice.axis(shape)
    shape[axis] = dice.pick(3, 7, 16, 50, 130)
    settings = {"axis": axis, "eps": dice.pick(1e-5, 0.1), "output_mean_var": dice.flag()}
    return "LayerNorm", settings, [dice.values(tuple(shape), -1, 3)]


def product(index, dice, batch, rows, columns):
    # MXNet refuses to transpose two vectors.
    a = index % 2 == 1 and bool(rows or columns)
    b = index % 4 >= 2 and bool(rows or columns)
    depth = dice.tuple(1, 1, 40)
    lhs = batch + (depth + rows if a else rows + depth)
    rhs = batch + (columns + depth if b else depth + columns)
    return {"transpose_a": a, "transpose_b": b}, [dice.values(each, -1, 1) for each in (lhs, rhs)]


def dot(index, dice):
    rows, columns = dice.tuple(dice.int(0, 2), 1, 6), dice.tuple(dice.int(0, 2), 1, 6)
    return "dot", *product(index, dice, (), rows, columns)


def batch_dot(index, dice):
    batch = dice.tuple(dice.int(1, 2), 1, 3)
    return "batch_dot", *product(index, dice, batch, dice.tuple(1, 1, 6), dice.tuple(1, 1, 20))


def main():
    seed, rounds = int(sys.argv[1]), int(sys.argv[2])
    # operators.py turns this off, and then MXNet cannot run an LSTM.
    os.environ["MXNET_MKLDNN_ENABLED"] = "1"
    dice = Dice(seed)
    makers = (rnn, layer_norm, dot, batch_dot)
    write((make(index, dice) for make in makers for index in range(rounds)), dice)


if __name__ == "__main__":
    main()
