"""The layout that docs/architecture.md describes."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "src" / "hifrac"
LAYERS = re.findall(r"(?m)^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("__")
}


def imported_by(module):
    """Inside functions too."""
    imports = [node for node in ast.walk(MODULES[module]) if isinstance(node, ast.ImportFrom)]
    names = {name for node in imports for name in (node.module, *(f"{node.module}.{a.name}" for a in node.names))}
    return {name.removeprefix("hifrac.") for name in names if name.startswith("hifrac.")} & set(MODULES)


def depth(module):
    folder = "fitting" if module == "models.estimator" else module.split(".")[0]
    return LAYERS.index(folder) if (PACKAGE / folder).is_dir() else -1


def test_imports_point_only_to_earlier_layers():
    assert [(one, other) for one in MODULES for other in imported_by(one) if depth(other) > depth(one)] == []


def test_the_science_sees_no_table():
    science = [one for one in MODULES if one.startswith(("galaxies.", "fitting."))]
    assert [(one, other) for one in science for other in imported_by(one) if other.startswith("catalogues")] == []


def test_no_import_is_circular():
    assert len(list(TopologicalSorter({one: imported_by(one) for one in MODULES}).static_order())) == len(MODULES)


def test_no_class_name_means_two_things():
    names = Counter(node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_the_tests_mirror_the_source(layer):
    assert list((ROOT / "tests" / layer).rglob("test_*.py"))
