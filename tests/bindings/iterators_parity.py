"""Reads the same files with Shoal's data iterators and with MXNet's, and expects the same batches.

Usage: iterators_parity.py LIBSHOAL
"""

import importlib.util
import struct
import sys
import zlib
from ctypes import POINTER, c_char_p, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from c_library import Handles, Library, Refused, Texts, settings, take

MXNET = Path(importlib.util.find_spec("mxnet").origin).parent
ROWS = 23


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"]))


def write_files(library):
    random = np.random.default_rng(1)
    pixels = random.integers(0, 256, (ROWS, 10, 8, 3), "uint8")
    classes = random.integers(0, 10, (ROWS, 2), "uint8")
    Path("images").write_bytes(struct.pack(">4I", 0x803, ROWS, 10, 8) + pixels[..., 0].tobytes())
    Path("labels").write_bytes(struct.pack(">2I", 0x801, ROWS) + classes[:, 0].tobytes())
    np.savetxt("x.csv", random.standard_normal((ROWS, 6)), "%.4f", ",")
    np.savetxt("y.csv", classes, "%d", ",")
    np.savetxt("ids.csv", random.integers(0, 2**31, (ROWS, 2)), "%d", ",")
    for name, columns in ("x.svm", 9), ("y.svm", 3):
        with open(name, "w") as file:
            for row in range(ROWS):
                ids = np.flatnonzero(random.random(columns) < 0.5 + (np.arange(columns) == 1))
                print(classes[row, 0], *(f"{i}:{random.normal():.3f}" for i in ids), file=file)
    with open("a.rec", "wb") as file:
        for row in range(ROWS):
            payload = struct.pack("<IfQQ2f", 2, 0, row, 0, *classes[row]) + png(pixels[row])
            file.write(struct.pack("<2I", 0xCED7230A, len(payload)))
            file.write(payload + bytes(-len(payload) % 4))
    mean = library.array(random.uniform(0, 255, (3, 6, 4)).astype("float32"))
    library.MXNDArraySave("mean.nd", 1, (c_void_p * 1)(mean), None)


def create(c, name, given):
    count, creators = c.results("MXListDataIters", [], c_uint, Handles)
    kinds = [c_char_p, c_char_p, c_uint, Texts, Texts, Texts]
    for creator in take(creators, count):
        if c.results("MXDataIterGetIterInfo", [creator], *kinds)[0] == name.encode():
            return c.new("MXDataIterCreateIter", creator, *settings(given))
    raise AssertionError(f"there is no {name}")


def dense(c, array):
    if c.number("MXNDArrayGetStorageType", array) == 0:
        return c.read(array)
    starts, columns = (c.read(c.new("MXNDArrayGetAuxNDArray", array, i)) for i in (0, 1))
    matrix = np.zeros(c.shape(array), "float32")
    rows = np.repeat(np.arange(len(matrix)), np.diff(starts))
    matrix[rows, columns] = c.read(c.new("MXNDArrayGetDataNDArray", array))
    return matrix


def epoch(c, iterator):
    """Each batch's samples, labels and padding."""
    batches = []
    while c.number("MXDataIterNext", iterator):
        arrays = [c.new(f"MXDataIterGet{part}", iterator) for part in ("Data", "Label")]
        pad = c.number("MXDataIterGetPadNum", iterator)
        batches.append([*(dense(c, one) for one in arrays), pad])
    c.MXDataIterBeforeFirst(iterator)
    return batches


MNIST = {"image": "images", "label": "labels", "batch_size": 4, "silent": 1}
CSV = {"data_csv": "x.csv", "data_shape": "(2,3)", "batch_size": 5}
IMAGES = {"path_imgrec": "a.rec", "data_shape": "(3,6,4)", "label_width": 2, "batch_size": 5}
SVM = {"data_libsvm": "x.svm", "data_shape": "(9,)", "batch_size": 5}
CASES = [
    ("LibSVMIter", SVM),
    ("LibSVMIter", {**SVM, "label_libsvm": "y.svm", "label_shape": "(3,)"}),
    ("MNISTIter", {**MNIST, "shuffle": 0}),
    ("MNISTIter", {**MNIST, "shuffle": 0, "flat": 1, "num_parts": 2, "part_index": 1}),
    ("CSVIter", CSV),
    ("CSVIter", {**CSV, "label_csv": "y.csv", "label_shape": "(2,)", "round_batch": 0, "flat": 1}),
    ("CSVIter", {**CSV, "data_csv": "ids.csv", "data_shape": "(2,)", "dtype": "int32"}),
    ("ImageRecordIter", IMAGES),
    ("ImageRecordIter", {**IMAGES, "mirror": 1, "mean_g": 99, "std_b": 50, "scale": 0.5}),
    ("ImageRecordIter", {**IMAGES, "mean_img": "mean.nd", "std_r": 4}),
]


def expect_same_batches(libraries, name, given):
    print(name, given, flush=True)
    iterators = [create(c, name, given) for c in libraries]
    for _ in range(3):
        ours, theirs = map(epoch, libraries, iterators)
        # MXNet's ImageRecordIter repeats an old count of padding in some full batches.
        assert [pad for *_, pad in ours] == [0] * (len(theirs) - 1) + [theirs[-1][-1]]
        for (*found, pad), (*expected, _) in zip(ours, theirs, strict=True):
            # Without round_batch, MXNet leaves old values in the filler.
            rows = len(found[0]) - (0 if given.get("round_batch", 1) else pad)
            for one, other in zip(found, expected, strict=True):
                assert (one.shape, one.dtype) == (other.shape, other.dtype)
                tolerance = 1e-5 if one.dtype.kind == "f" else 0
                np.testing.assert_allclose(one[:rows], other[:rows], tolerance, tolerance)
    for c, iterator in zip(libraries, iterators, strict=True):
        c.MXDataIterFree(iterator)


def ids(c, name, given):
    """Those of two epochs."""
    iterator = create(c, name, {**given, "batch_size": 1})
    found = [[], []]
    for listed in found:
        while c.number("MXDataIterNext", iterator):
            first, _ = c.results("MXDataIterGetIndex", [iterator], POINTER(c_uint64), c_uint64)
            listed.append(first[0])
        c.MXDataIterBeforeFirst(iterator)
    return found


def expect_shuffles_and_shards(shoal):
    for name, given, every_epoch in ("MNISTIter", MNIST, False), ("ImageRecordIter", IMAGES, True):
        given = {**given, "shuffle": 1, "num_parts": 3}
        parts = [ids(shoal, name, {**given, "part_index": part}) for part in range(3)]
        assert sorted(index for first, _ in parts for index in first) == list(range(ROWS))
        first, second = parts[0]
        assert first != sorted(first) == sorted(second)
        assert (first != second) == every_epoch
        assert ids(shoal, name, given) == parts[0] != ids(shoal, name, {**given, "seed": 1})


def expect_refusal(shoal, name, given, cause):
    try:
        epoch(shoal, create(shoal, name, given))
    except Refused as error:
        assert cause in str(error), error
    else:
        raise AssertionError(f"{name} took {given}")


def main():
    shoal, mxnet = Library(sys.argv[1]), Library(str(MXNET / "libmxnet.so"))
    write_files(shoal)
    for case in CASES:
        expect_same_batches([shoal, mxnet], *case)
    expect_shuffles_and_shards(shoal)
    expect_refusal(shoal, "CSVIter", {**CSV, "data_shape": "(7,)"}, "has 6 values in a row")
    expect_refusal(shoal, "CSVIter", {**CSV, "dtype": "int32"}, "line 1")
    Path("one.svm").write_text("1 qid:2 2:5 1:4 # note\r\n\r\n-1 2:6 \r\n")
    from_one = {"data_libsvm": "one.svm", "data_shape": "(2,)", "batch_size": 2}
    expect_refusal(shoal, "LibSVMIter", from_one, "line 1: it has the id 2")
    for mode in 1, -1:
        [batch] = epoch(shoal, create(shoal, "LibSVMIter", {**from_one, "indexing_mode": mode}))
        assert (batch[0].tolist(), batch[1].tolist()) == ([[4, 5], [0, 6]], [1, -1])
    expect_refusal(shoal, "MNISTIter", {**MNIST, "part_index": 1}, "part_index is 1")
    Path("b.rec").write_bytes(Path("a.rec").read_bytes().replace(b"IDAT", b"IDAt", 1))
    expect_refusal(shoal, "ImageRecordIter", {**IMAGES, "path_imgrec": "b.rec"}, "record 0")


main()
