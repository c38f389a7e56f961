import os
import shutil
import signal

import pytest
from helpers import SMALL_CONFIG, run_dgp
from hypothesis import settings
from servers import postgres_url, s3, s3_server  # noqa: F401

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
# A shell ignores Ctrl-C for its background jobs, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Hide the developer's store, Dagster instance and AWS account from the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("DGP_", "DAGSTER_", "AWS_", "PYTHONDONTWRITE"))]:
            patch.delenv(name)
        for name, value in {
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "XDG_STATE_HOME": str(tmp_path_factory.mktemp("state")),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
        }.items():
            patch.setenv(name, value)
        patch.chdir(tmp_path_factory.mktemp("session"))
        yield


@pytest.fixture(autouse=True)
def isolated_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_store_path(tmp_path):
    """The root of an empty store, whose dgp.toml configures two small datasets."""
    (tmp_path / "dgp.toml").write_text(SMALL_CONFIG)
    return tmp_path / "data"


@pytest.fixture(scope="session")
def generated_store_path(tmp_path_factory, isolated_environment):
    directory = tmp_path_factory.mktemp("generated")
    (directory / "dgp.toml").write_text(SMALL_CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        result = run_dgp("generate")
    assert result.exit_code == 0, result.stderr
    return directory / "data"


@pytest.fixture
def store_path(small_store_path, generated_store_path):
    """The root of a private copy of a store that holds both small datasets."""
    shutil.copytree(generated_store_path, small_store_path, symlinks=True)
    return small_store_path
