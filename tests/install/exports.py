#!/usr/bin/env python3
"""exports.py SOURCE LIBRARY

Compares what libshoal.so exports with what Clang finds declared in the public headers.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
FUNCTIONS = {
    "FunctionDecl",
    "CXXMethodDecl",
    "CXXConstructorDecl",
    "CXXDestructorDecl",
    "CXXConversionDecl",
}


def run(*command, text=None):
    return subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.PIPE).stdout


def demangle(names):
    """This also makes one name of the variants of a constructor or a destructor."""
    return set(run("c++filt", text="\n".join(names)).splitlines())


def walk(node):
    yield node
    if not node.get("kind", "").endswith("TemplateDecl"):
        for child in node.get("inner", []):
            yield from walk(child)


def parse_headers(source):
    folders = [folder.parent for folder in source.glob("*/include/shoal")]
    headers = sorted(source.glob("*/include/shoal/**/*.h"))
    dump = run(
        *["clang++", "-std=c++20", "-fsyntax-only", "-xc++", "-"],
        *["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=shoal"],
        *[f"-I{folder}" for folder in folders],
        text="".join(f'#include "{header}"\n' for header in headers),
    )
    roots = json.loads("[" + dump.replace("\n}\n{", "},{") + "]")
    return [node for root in roots for node in walk(root)]


def needs_library(node):
    inline = any(child.get("kind") == "CompoundStmt" for child in node.get("inner", []))
    marks = ("isImplicit", "explicitlyDefaulted", "explicitlyDeleted", "pure", "constexpr")
    return not inline and not any(mark in node for mark in marks)


def main(source, library):
    if not shutil.which("clang++"):
        print("clang++ is missing")
        return SKIPPED
    nodes = [node for node in parse_headers(Path(source)) if "mangledName" in node]
    functions = [node for node in nodes if node["kind"] in FUNCTIONS]
    declared = demangle(node["mangledName"] for node in functions)
    needed = demangle(node["mangledName"] for node in functions if needs_library(node))
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    exported = demangle(symbols.split())
    assert "shoal::Executor::Forward(bool)" in needed
    assert "typeinfo for shoal::Error" in exported

    # The version script cannot tell the overloads of a name apart.
    names = {name.partition("(")[0] for name in declared}
    others = re.compile(r"MX|NN|(typeinfo|typeinfo name|vtable) for shoal::\w+$")
    missing = needed - exported
    private = {n for n in exported if n.partition("(")[0] not in names and not others.match(n)}
    for name in sorted(missing):
        print("not exported:", name)
    for name in sorted(private):
        print("exported, but in no public header:", name)
    print(f"{len(needed)} functions are declared, and {len(exported)} symbols exported")
    return 1 if missing or private else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
