"""A threshold can be found by its name, and says why it has its value."""

import ast
from collections import Counter
from pathlib import Path

import deltaprop

PACKAGE = Path(deltaprop.__file__).parent


def constants(folder):
    """Yields each module-level constant's name, its value, and the statement after it."""
    for path in folder.rglob("*.py"):
        body = ast.parse(path.read_text(encoding="utf-8")).body
        for node, following in zip(body, [*body[1:], None], strict=False):
            targets = getattr(node, "targets", [getattr(node, "target", None)])
            for name in (each for target in filter(None, targets) for each in ast.walk(target)):
                if isinstance(name, ast.Name) and name.id.isupper() and name.id[0] != "_":
                    yield name.id, node.value, following


def test_no_two_constants_share_a_name():
    counts = Counter(name for name, _, _ in constants(PACKAGE))
    assert len(counts) > 100
    assert [name for name, count in counts.items() if count > 1] == []


def test_each_number_that_tables_are_read_and_fitted_by_is_explained():
    def is_number(value):
        leaves = [each for each in ast.walk(value) if isinstance(each, ast.Constant | ast.Name)]
        return all(isinstance(getattr(leaf, "value", None), int | float) for leaf in leaves)

    found = [c for name in ("readers", "columns", "tabular") for c in constants(PACKAGE / name)]
    bare = [n for n, value, after in found if is_number(value) and not isinstance(after, ast.Expr)]
    assert bare == []
