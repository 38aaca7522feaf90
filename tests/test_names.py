import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_each_public_class_name_has_one_meaning():
    files = [path for package in ("agents", "pomdp_gym") for path in (ROOT / package).rglob("*.py")]
    nodes = [node for path in files for node in ast.parse(path.read_text(encoding="utf-8")).body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and node.name[0] != "_")
    assert names["Memory"] == 1
    del names["Policy"]  # each kind of exported file has one, with the same two methods
    assert [name for name, count in names.items() if count > 1] == []
