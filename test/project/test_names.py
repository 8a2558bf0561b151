"""The parts of the naming rule in CONTRIBUTING.md that a program can check."""

import ast
import re

import pytest

from support.builders import ROOT

PATHS = [path for directory in ("park_*", "scripts", "launch", "test") for path in ROOT.glob(f"{directory}/**/*.py")]
STANDARD_TERMS = {
    "astride": "straddling",
    "complaint": "message",
    "doubt": "uncertainty",
    "folder": "directory",
    "folders": "directories",
    "likeness": "similarity",
    "patience": "timeout",
    "picture": "image",
    "pictures": "images",
    "places": "indices or positions",
    "referee": "reference scorer",
    "said": "output",
    "sureness": "confidence",
    "wanted": "expected or requested",
}
STORED_NAMES = {("park_io/site_map/schema.py", column) for column in ("astride", "doubt")}  # in users' site files


@pytest.fixture(scope="module")
def nodes():
    """Every syntax node of the source, with the path of its file."""
    trees = {path.relative_to(ROOT): ast.parse(path.read_text()) for path in PATHS}
    return [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]


def get_defined_name(node):
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
            return name
        case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(attr=name, ctx=ast.Store()):
            return name
    return ""


def test_identifiers_use_standard_terms(nodes):
    violations = {
        f"{path}: {get_defined_name(node)}: use {STANDARD_TERMS[word.lower()]}"
        for path, node in nodes
        for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", get_defined_name(node))
        if word.lower() in STANDARD_TERMS and (str(path), word) not in STORED_NAMES
    }
    assert sorted(violations) == []


def test_function_names_do_not_end_in_a_preposition_in_place_of_a_verb(nodes):
    functions = [(path, node.name) for path, node in nodes if isinstance(node, ast.FunctionDef)]
    assert [f"{path}: {name}" for path, name in functions if re.fullmatch(r"_?[a-z]+_(of|for)", name)] == []


def test_no_sequence_is_multiplied_by_a_condition(nodes):
    def is_condition(node):
        return isinstance(node, ast.Compare | ast.BoolOp) or ast.unparse(node).startswith(("bool(", "not "))

    violations = [
        f"{path}:{node.lineno}"
        for path, node in nodes
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and is_condition(node.right)
        if isinstance(node.left, ast.List | ast.JoinedStr) or isinstance(getattr(node.left, "value", None), str)
    ]
    assert violations == []
