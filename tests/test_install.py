"""Installation from the working tree, and use outside it, beside user modules named `assets` and `schemas`."""

import json
import shutil
import sys

import pytest
from helpers import (
    REPOSITORY_ROOT,
    SMALL_CONFIG,
    find_free_port,
    is_listening,
    query_graphql,
    run_command,
    start_background_process,
    wait_until,
)

pytestmark = pytest.mark.install


def run_checked(*command, **options):
    result = run_command(*command, **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def clone_working_tree(directory, symlinks=True):
    """Commit the working tree, with its uncommitted changes, to a new repository, and return a clone of that."""
    repository, clone = directory / "repository.git", directory / "clone"
    git = [
        "git",
        "--git-dir",
        repository,
        "--work-tree",
        REPOSITORY_ROOT,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
    ]
    run_checked("git", "init", "--quiet", "--bare", repository)
    run_checked(*git, "add", "--all", cwd=REPOSITORY_ROOT)
    run_checked(*git, "commit", "--quiet", "--message", "Working tree", cwd=REPOSITORY_ROOT)
    run_checked("git", "clone", "--quiet", "--config", f"core.symlinks={symlinks}", repository, clone)
    return clone


def test_readme_commands_work_in_a_clone_without_symlinks(tmp_path):
    clone = clone_working_tree(tmp_path, symlinks=False)
    options = {"cwd": clone, "env": {"UV_PROJECT_ENVIRONMENT": ".venv", "UV_COMPILE_BYTECODE": "0"}}
    cuped, observational = json.loads(run_checked("./run", "dgp", "generate", "--json", **options))
    assert cuped["control_correlation"] == pytest.approx(0.65, abs=0.01)
    assert observational["treated_share"] == pytest.approx(0.05, abs=0.002)
    run_checked("./run", "pytest", "-n0", "-k", "opens or follows_the_equations", **options)
    shutil.rmtree(clone)


def test_pip_refuses_another_python_in_one_line(tmp_path):
    clone = clone_working_tree(tmp_path)
    run_checked(sys.executable, "-m", "venv", tmp_path / "environment")
    pip = [tmp_path / "environment/bin/python", "-m", "pip"]
    result = run_command(
        *pip, "install", "--python-version", "3.15", "--only-binary", ":all:", "--target", "target", clone
    )
    (error,) = (line for line in result.stderr.splitlines() if line.startswith("ERROR"))
    assert "requires a different Python" in error


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_works_outside_the_checkout(tmp_path, source):
    clone, environment, project = clone_working_tree(tmp_path), tmp_path / "an env", tmp_path / "my project"
    if source == "wheel":
        run_checked(sys.executable, "-m", "build", "--wheel", clone)
    run_checked(sys.executable, "-m", "venv", environment)
    package = next(clone.glob("dist/*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
    run_checked(environment / "bin/python", "-m", "pip", "install", "--quiet", package)
    run_checked(environment / "bin/python", "-c", "import dgp_pipeline.definitions", cwd=clone)  # as `dagster dev` does
    shutil.rmtree(clone)
    assert not [
        path for name in ("assets", "schemas", "tests") for path in environment.glob(f"lib/*/site-packages/{name}")
    ]

    project.mkdir()
    (project / "dgp.toml").write_text(SMALL_CONFIG + '[datasets.mine]\nprocess = "mine:Mine"\nseeds = "0-2"')
    for name in ("mine.py", "host_project.py"):
        shutil.copy(REPOSITORY_ROOT / "tests" / name, project)
    for name in ("assets.py", "schemas.py"):
        (project / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    assert run_checked(environment / "bin/dgp", "generate", cwd=project).count("0-2") == 3
    for option in (["--scheduler", "tcp://127.0.0.1:1", "--seeds", 9], ["--root", "s3://bucket"]):
        assert "extra: pip install" in run_command(environment / "bin/dgp", "generate", *option, cwd=project).stderr

    port = find_free_port()
    with start_background_process(environment / "bin/dgp", "ui", "--port", port, cwd=project):
        wait_until(lambda: is_listening(port))
        nodes = query_graphql(port, "{ assetNodes { assetMaterializations(limit: 1) { runId } } }")["assetNodes"]
        assert [len(node["assetMaterializations"]) for node in nodes] == [1] * (19 + 8)

    code = "from mine import Mine; from dgp_pipeline import true_effects; print(true_effects(Mine).value['ate'])"
    assert float(run_checked(environment / "bin/python", "-c", code, cwd=project)) == pytest.approx(2)
    host = run_checked(environment / "bin/python", "host_project.py", cwd=project)
    assert host == """multiprocess ["the host's", [1], 2000]\n""" * 2
    shutil.rmtree(environment)
