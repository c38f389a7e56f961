"""docs/architecture.md lists the private Dagster APIs that the package uses."""

import ast
import re

import pytest
from helpers import REPOSITORY_ROOT

PRIVATE_MODULE_PATTERN = r"dagster\w*(?:\.\w+)*\._\w+(?:\.\w+)*"
TAG_PATTERN = r"dagster/\w+"


@pytest.fixture(scope="module")
def sources():
    """The source code of each module that mentions Dagster."""
    paths = [path for name in ("dgp_pipeline", "assets", "schemas") for path in (REPOSITORY_ROOT / name).rglob("*.py")]
    return [source for path in paths if "dagster" in (source := path.read_text("utf-8"))]


@pytest.fixture(scope="module")
def listed_names():
    page = (REPOSITORY_ROOT / "docs/architecture.md").read_text("utf-8")
    section = page.split("\n## Private Dagster APIs\n")[1].split("\n## ")[0]
    return set(re.findall(r"`([^`]+)`", section))


@pytest.mark.parametrize("pattern", [PRIVATE_MODULE_PATTERN, TAG_PATTERN], ids=["modules", "tags"])
def test_page_lists_exactly_the_used_names(sources, listed_names, pattern):
    used_names = {name for source in sources for name in re.findall(pattern, source)}
    assert used_names == {name for name in listed_names if re.fullmatch(pattern, name)}


def test_page_lists_each_name_imported_from_a_private_module(sources, listed_names):
    imported_names = {
        alias.name
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and re.fullmatch(PRIVATE_MODULE_PATTERN, node.module or "")
        for alias in node.names
    }
    assert imported_names
    assert imported_names <= listed_names
