import re
import runpy
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, run_command

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (REPOSITORY_ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = r'```(sh|python|toml)(?: title="(.+?)")?\n(.*?)```'


def test_generated_pages_are_current():
    for name, page in runpy.run_path(REPOSITORY_ROOT / "tools/generate_docs.py")["render_pages"]().items():
        assert (REPOSITORY_ROOT / "docs" / name).read_text() == page, "run python tools/generate_docs.py"


def test_configuration_page_shows_the_example_file():
    assert (REPOSITORY_ROOT / "examples/dgp.toml").read_text() in (
        REPOSITORY_ROOT / "docs/configuration.md"
    ).read_text()


def test_paths_named_in_the_docs_exist():
    """The site's strict build checks the links between its own pages."""
    paths = re.findall(r"\]\((?!http)([^)#]+)", (REPOSITORY_ROOT / "README.md").read_text())
    for page in PAGES:
        paths += re.findall(
            r"`(?:python )?((?:tests|examples|benchmarks|tools|dgp_pipeline)/[\w/.]+)`",
            (REPOSITORY_ROOT / page).read_text(),
        )
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []


def run_snippets(text):
    """Write each titled block to that file name, and run the others. Installation and Dask have their own tests."""
    blocks = re.findall(CODE_BLOCK_PATTERN, text, re.S)
    assert blocks
    for language, title, code in blocks:
        if title:
            Path(title).write_text(code)
        elif language != "toml" and not re.search(r"pip install|\./run |dask scheduler", code):
            command = [sys.executable, "-c"] if language == "python" else ["bash", "-euc"]
            result = run_command(*command, code, env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"})
            assert result.exit_code == 0, f"{code}\n{result.stderr}"


@pytest.mark.docs
@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search(CODE_BLOCK_PATTERN, (REPOSITORY_ROOT / page).read_text(), re.S)]
)
def test_snippets_run(page):
    run_snippets((REPOSITORY_ROOT / page).read_text())
