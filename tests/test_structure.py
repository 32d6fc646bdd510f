"""Rules about the source that `lint-imports` cannot see."""

import ast
from pathlib import Path

import grimp
import pytest

import crewpost

pytestmark = pytest.mark.quick

SOURCE = Path(crewpost.__file__).parent


def uses_of_a_store(code):
    """The lines that read `store` from a team, or that go on to a part of any `store`."""
    lines = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute):
            *owners, name = ast.unparse(node).lower().split(".")
            is_of_a_team = name == "store" and any("team" in owner for owner in owners)
            if is_of_a_team or "store" in owners[1:]:
                lines.add(node.lineno)
    return sorted(lines)


def test_the_search_finds_a_store_however_its_team_is_reached():
    code = "kept = self._run.team.store\nmail.store.ledger.now()\nworkspace.store(record)"
    assert uses_of_a_store(code) == [1, 2]


@pytest.mark.parametrize("package", ["runtime", "config", "backends"])
def test_the_runtime_does_not_reach_through_a_team_for_its_store(package):
    files = sorted((SOURCE / package).rglob("*.py"))
    uses = [f"{file}:{line}" for file in files for line in uses_of_a_store(file.read_text())]
    assert files
    assert uses == []


def test_no_module_imports_a_package_that_imports_it():
    """The contract on siblings does not see a cycle through a package's own `__init__.py`."""
    graph = grimp.build_graph("crewpost", cache_dir=None)
    packages = [module for module in graph.modules if graph.find_children(module)]
    cycles = [
        (package, module)
        for package in packages
        for module in graph.find_modules_directly_imported_by(package)
        if graph.chain_exists(module, package)
    ]
    assert "crewpost.store.ledger" in packages
    assert cycles == []
