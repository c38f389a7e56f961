"""Which directories of a checkout belong to the package."""

import tomllib

from helpers import REPOSITORY_ROOT, run_python


def test_tests_directory_is_not_importable_as_a_subpackage():
    source = "import importlib.util; print(importlib.util.find_spec('dgp_pipeline.tests'))"
    assert run_python(source, cwd=REPOSITORY_ROOT) == "None"


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))
    package_names = {"dgp_pipeline.assets", "dgp_pipeline.schemas"}
    for path in REPOSITORY_ROOT.glob("dgp_pipeline/**/__init__.py"):
        package_names.add(".".join(path.parent.relative_to(REPOSITORY_ROOT).parts))
    assert set(pyproject["tool"]["setuptools"]["packages"]) == package_names
