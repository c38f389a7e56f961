import contextlib
import shutil
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import run_generate, write_config

pytest.register_assert_rewrite("store_helpers")


class VersionIds(NamedTuple):
    """Three releases of 10, 20 and 30 rows with seeds 0-1, and a trial of 5 rows. `latest` also has seed 77."""

    first: str
    second: str
    latest: str
    trial: str


class ReleasedProject(NamedTuple):
    directory: Path
    versions: VersionIds


@pytest.fixture(scope="session")
def released_project(tmp_path_factory, isolated_environment):
    """A directory with a dgp.toml and a store. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("released_project")
    with contextlib.chdir(directory):
        release_ids = []
        for row_count in (10, 20, 30):
            write_config(row_count)
            release_ids.append(run_generate())
        run_generate("--seeds", 77)
        trial_id = run_generate("--rows", 5)
    return ReleasedProject(directory, VersionIds(*release_ids, trial_id))


@pytest.fixture
def versions(released_project, tmp_path):
    """The version ids of `released_project`, after copying it to the test's working directory."""
    shutil.copytree(released_project.directory, tmp_path, symlinks=True, dirs_exist_ok=True)
    return released_project.versions


@pytest.fixture
def s3_root(s3, small_store_path, monkeypatch):
    """An empty S3 prefix, set as DGP_ROOT. It contains a space, to test escaping."""
    url = f"s3://bench/{uuid.uuid4().hex}/a prefix"
    monkeypatch.setenv("DGP_ROOT", url)
    return url


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def worker_pool():
    from interleaving import create_worker_pool

    with create_worker_pool() as pool:
        yield pool
