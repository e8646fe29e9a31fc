#!/usr/bin/env python3
"""Compares the functions of an op.h with those that MXNet's would have for the same operators."""

import ctypes
import math
import os
import re
import sys
from pathlib import Path

TYPES = {
    "NDArray-or-Symbol": "Symbol",
    "NDArray-or-Symbol[]": "const std::vector<Symbol>&",
    "Symbol or Symbol[]": "const std::vector<Symbol>&",
    "Shape": "Shape",
    "Shape(tuple)": "Shape",
    "boolean": "bool",
    "double": "double",
    "float": "float",
    "int": "int",
    "int (non-negative)": "uint32_t",
    "long (non-negative)": "uint64_t",
}
ONLY_IN_SHOAL = {"CausalAttention", "EmbeddingBag"}


def capitalized(word):
    return word[0].upper() + word[1:]


def value_of(text):
    """A default in either spelling, as a number, a tuple, None or an enum's constant."""
    if text == "None" or text.startswith("dmlc::optional"):
        return None
    if text.startswith(("[", "Shape(")):
        return tuple(int(extent) for extent in re.findall(r"-?\d+", text))
    if "::" in text:
        return text
    return float({"true": "1", "false": "0"}.get(text, text.removesuffix("f")))


def describe(operator, name, description):
    """A parameter as (name, type, its enum's constants, its default if it has one)."""
    default = re.findall(r"default='?(.*?)'?$", description)
    if description.startswith("{"):
        enum = capitalized(operator) + "".join(map(capitalized, name.split("_")))
        constants = ["k" + capitalized(v) for v in re.findall(r"\w+", description.split("}")[0])]
        return name, enum, constants, [f"{enum}::k{capitalized(text)}" for text in default]
    kind, optional, _ = description.split(",")[0].partition(" or None")
    cpp_type = f"dmlc::optional<{TYPES[kind]}>" if optional else TYPES[kind]
    return name, cpp_type, None, [value_of(text) for text in default]


def mxnet_functions(wanted):
    import mxnet

    library = mxnet.base._LIB
    count, creators = ctypes.c_uint(), ctypes.POINTER(ctypes.c_void_p)()
    library.MXSymbolListAtomicSymbolCreators(ctypes.byref(count), ctypes.byref(creators))
    functions = {}
    for creator in creators[: count.value]:
        name, text, size = ctypes.c_char_p(), ctypes.c_char_p(), ctypes.c_uint()
        names, types, helps = (ctypes.POINTER(ctypes.c_char_p)() for _ in range(3))
        results = map(ctypes.byref, (name, text, size, names, types, helps, text, text))
        library.MXSymbolGetAtomicSymbolInfo(ctypes.c_void_p(creator), *results)
        if (operator := name.value.decode()) in wanted:
            described = [
                describe(operator, names[i].decode(), types[i].decode()) for i in range(size.value)
            ]
            functions[operator] = sorted(described, key=lambda parameter: len(parameter[3]))
    return functions


def our_functions(header):
    enums = {name: body.split(", ") for name, body in re.findall(r"class (\w+) { (.*) }", header)}
    functions = {}
    pattern = r"inline Symbol (\w+)\(\s*const std::string& symbol_name,\s*(.*?)\) {"
    for operator, parameters in re.findall(pattern, header, re.DOTALL):
        functions[operator] = []
        for parameter in re.split(r",\n\s*", parameters.replace("mx_float", "float")):
            declaration, *default = parameter.split(" = ")
            cpp_type, name = declaration.rsplit(" ", 1)
            values = [value_of(text) for text in default]
            functions[operator].append((name, cpp_type, enums.get(cpp_type), values))
    return functions


def same(ours, theirs):
    if ours[:3] != theirs[:3] or len(ours[3]) != len(theirs[3]):
        return False
    return all(
        a == b or (type(a) is type(b) is float and math.isclose(a, b, rel_tol=1e-6))
        for a, b in zip(ours[3], theirs[3], strict=True)
    )


def main():
    ours = our_functions(Path(sys.argv[1]).read_text())
    theirs = mxnet_functions(ours)
    assert ours.keys() - theirs.keys() == ONLY_IN_SHOAL, ours.keys() - theirs.keys()
    assert len(theirs) >= 158, len(theirs)
    wrong = [
        name
        for name, expected in theirs.items()
        if len(ours[name]) != len(expected) or not all(map(same, ours[name], expected))
    ]
    for name in wrong:
        print(f"{name}\n  ours:  {ours[name]}\n  MXNet: {theirs[name]}")
    print(
        f"{len(wrong)} of {len(theirs)} differ; bindings/mxnet_cpp/mxnet_signatures.h amends them"
    )
    return 1 if wrong else 0


if __name__ == "__main__":
    python = os.environ.pop("SHOAL_MXNET_PYTHON", None)
    if "--in-mxnet" in sys.argv:
        sys.exit(main())
    if python is None:
        print("SHOAL_MXNET_PYTHON does not name a Python with mxnet; ./check sets it")
        sys.exit(77)
    os.execv(python, [python, "-B", *sys.argv, "--in-mxnet"])
