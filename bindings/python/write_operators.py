"""Writes nd.py and sym.py from the registry, beside the extension: write_operators.py _core.so"""

from __future__ import annotations

import ast
import importlib
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

EXTENSION = Path(sys.argv[1])

if TYPE_CHECKING:
    from shoal import _core
else:
    # The package around it cannot be imported before these files exist.
    sys.path.insert(0, str(EXTENSION.parent))
    _core = importlib.import_module("_core")

IGNORED = "Accepted for MXNet's sake, and ignored."
# The executor's own, and those that Python's operators and assignment stand for.
HIDDEN_STARTS = ("_shoal_", "_set_value", "_rnn_param_concat")
# Aliases that only old symbol files need. Softmax, for one, is SoftmaxOutput and not softmax.
OLD_NAMES = {
    *("BatchNorm_v1", "Convolution_v1", "CuDNNBatchNorm", "Pooling_v1", "Softmax"),
    *("broadcast_axes", "choose_element_0index", "crop", "max_axis", "min_axis", "sum_axis"),
}
# For each type of setting: its annotation, and values to try.
TYPES = {
    "true or false": ("bool", ["false", "true"]),
    "a whole number": ("int", ["1", "2"]),
    "a number": ("float", ["1"]),
    "a tuple of whole numbers": ("int | _Sequence[int]", ["(2, 2)"]),
    "a type, such as float32": ("_DTypeLike", ["float32"]),
    "text": ("str | _Sequence[int | None]", ["(0,)"]),
}
HEADER = '''"""{help} It is written from the registry of operators."""

from collections.abc import {abstract}Sequence as _Sequence
from typing import Any as _Any
from typing import Literal as _Literal

from numpy.typing import DTypeLike as _DTypeLike

from shoal._{module} import {operand} as _{operand}
from shoal._{module} import call_operator as _call
'''


@dataclass(frozen=True)
class Operator:
    names: list[str]
    definition: _core.Operator
    settings: list[_core.Setting]
    inputs: list[str]
    output_counts: set[int]


def describe_type(setting: _core.Setting) -> tuple[str, list[str]]:
    if not setting.type.startswith("one of "):
        return TYPES[setting.type]
    choices = setting.type.removeprefix("one of ").split(", ")
    return f"_Literal{choices}", choices


def probe(definition: _core.Operator) -> tuple[list[str], set[int]]:
    """All inputs, and the numbers of outputs. Both depend on settings, such as no_bias."""
    chosen = {one.name: describe_type(one)[1][0] for one in definition.settings if one.required}
    changes = [{one.name: value} for one in definition.settings for value in describe_type(one)[1]]
    most: list[str] | None = None
    counts = set()
    for change in [{}, *changes]:
        try:
            inputs, count = _core.list_operands(definition.name, chosen | change)
        except _core.Error:
            continue
        counts.add(count)
        if most is None or len(inputs) > len(most):
            most, chosen = inputs, chosen | change
    return definition.usual_inputs if most is None else most, counts or {1}


def list_operators() -> list[Operator]:
    aliases: dict[str, list[str]] = {}
    for name in _core.list_operators():
        if name not in OLD_NAMES:
            aliases.setdefault(_core.find_operator(name).name, []).append(name)
    operators = []
    for own, names in sorted(aliases.items()):
        if own.startswith(HIDDEN_STARTS) or own.endswith("_scalar"):
            continue
        public = sorted((name for name in names if name[0] != "_"), key=lambda name: name != own)
        definition = _core.find_operator(own)
        settings = [
            one
            for one in definition.settings
            if one.help != IGNORED and one.name != definition.count_setting
        ]
        operators.append(Operator(public or [own[1:]], definition, settings, *probe(definition)))
    return operators


def default_of(setting: _core.Setting) -> object:
    if setting.type == "true or false":
        return setting.default == "true"
    if setting.type.startswith(("one of ", "a type")) or not setting.default:
        return setting.default or None
    return ast.literal_eval(setting.default)


def declare(setting: _core.Setting) -> str:
    annotation = describe_type(setting)[0]
    if setting.required:
        return f"{setting.name}: {annotation}"
    default = default_of(setting)
    optional = default is None or "None" in setting.help
    return f"{setting.name}: {annotation}{' | None' * optional} = {default!r}"


def document(operator: Operator, extras: list[str]) -> str:
    entries = [
        f"{one.name}: {one.help or one.type.capitalize() + '.'}" for one in operator.settings
    ]
    lines = [*textwrap.wrap(operator.definition.help, 92), "", "Args:"]
    for entry in entries + extras:
        lines += textwrap.wrap(entry, 92, initial_indent="    ", subsequent_indent="        ")
    text = textwrap.indent("\n".join(lines), "    ").lstrip().replace("\\", "\\\\")
    return f'"""{text}\n    """'


def write_function(operator: Operator, symbolic: bool) -> str:
    operand = "_Symbol" if symbolic else "_NDArray"
    if operator.definition.count_setting:
        parameters, inputs = [f"*data: {operand}"], "data"
    else:
        parameters = [
            f"{name}: {operand}" + " | None = None" * (place > 0)
            for place, name in enumerate(operator.inputs)
        ]
        parameters.append("*")
        inputs = "{" + ", ".join(f"{name!r}: {name}" for name in operator.inputs) + "}"
    parameters += map(declare, operator.settings)
    settings = ", ".join(
        f"({one.name!r}, {one.name}, {'...' if one.required else repr(default_of(one))})"
        for one in operator.settings
    )
    if symbolic:
        parameters += ["name: str | None = None", "attrs: _Mapping[str, _Any] | None = None"]
        extras = ["name: Of the node. Inputs that are left out become variables, NAME_INPUT."]
        extras += ["attrs: Tags, such as ctx_group and lr_mult."]
        call, result = "name, attrs)", operand
    else:
        parameters += ["out: _NDArray | _Sequence[_NDArray] = ()", "ctx: str | None = None"]
        extras = ["out: Where the results go.", "ctx: Where it runs; by default with its inputs."]
        call, result = "out, ctx)", operand
        if operator.output_counts == {1}:
            call += "[0]"
        elif any(one.name == "num_outputs" for one in operator.settings):
            result = "list[_NDArray]"
        else:
            call, result = call + "\n    return results if results[1:] else results[0]", "_Any"
    first, *others = operator.names
    return (
        f"\n\ndef {first}(\n{''.join(f'    {one},{chr(10)}' for one in parameters)}) -> {result}:\n"
        f"    {document(operator, extras)}\n"
        f"    {'results =' if result == '_Any' else 'return'} "
        f"_call({operator.definition.name!r}, {inputs}, [{settings}], {call}\n"
        + "".join(f"\n\n{alias} = {first}\n" for alias in others)
    )


def main() -> None:
    operators = list_operators()
    direct = HEADER.format(
        help="Operators that are called on arrays.",
        abstract="",
        module="ndarray",
        operand="NDArray",
    )
    symbolic = HEADER.format(
        help="Operators that add a node to a Symbol.",
        abstract="Mapping as _Mapping, ",
        module="symbol",
        operand="Symbol",
    )
    symbolic += "from shoal._symbol import Group as Group\n"
    symbolic += "from shoal._symbol import Variable as Variable\n"
    for name, header in (("nd.py", direct), ("sym.py", symbolic)):
        functions = [write_function(operator, name == "sym.py") for operator in operators]
        EXTENSION.with_name(name).write_text(header + "".join(functions), encoding="utf-8")


if __name__ == "__main__":
    main()
