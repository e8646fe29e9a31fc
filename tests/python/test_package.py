import ast
import subprocess
import sys
from pathlib import Path

from jobs import ROOT, run

import shoal

PACKAGE = Path(shoal.__file__).parent


def test_the_version_is_the_commands():
    assert run(["shoal", "--version"]).stdout.split()[:2] == ["shoal", shoal.__version__]


def test_pytorch_is_optional():
    run([sys.executable, "-c", "import sys; sys.modules['torch'] = None; from shoal import *"])


def test_the_extension_exports_nothing_of_the_rooms():
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", shoal._core.__file__])
    assert symbols.split()[2:] == [b"PyInit__core"]


def test_the_stub_names_all_of_the_extension():
    def declared(nodes):
        names = (
            node.target.id if hasattr(node, "target") else getattr(node, "name", "_")
            for node in nodes
        )
        return {name for name in names if not name.startswith("_")}

    def present(scope):
        return {name for name in vars(scope) if not name.startswith("_")}

    stub = ast.parse((PACKAGE / "_core.pyi").read_text()).body
    assert declared(stub) == present(shoal._core)
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == present(getattr(shoal._core, node.name)), node.name


def test_operators_and_examples_are_typed(tmp_path):
    wrong = tmp_path / "wrong.py"
    wrong.write_text("import shoal\nshoal.nd.Activation(shoal.zeros(1), act_type='rule')\n")
    files = [PACKAGE / "nd.py", PACKAGE / "sym.py", wrong]
    files += [ROOT / "examples/python" / name for name in ("train.py", "own_loop.py")]
    result = run([sys.executable, "-m", "mypy", "--strict", *files], status=1, cwd=tmp_path)
    errors = [line for line in result.stdout.splitlines() if ": error: " in line]
    assert len(errors) == 1 and errors[0].startswith("wrong.py:2"), result.stdout
