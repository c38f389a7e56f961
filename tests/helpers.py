"""Helpers for running the CLI and inspecting a store."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import duckdb
import psutil

from dgp_pipeline.cli.main import main

REPOSITORY_ROOT = Path(__file__).parent.parent
CUPED, OBS = "cuped_binary_26", "obs_hte_26_rich"
DGP_COMMAND = [sys.executable, "-m", "dgp_pipeline"]
SMALL_CONFIG = f"""
[datasets.{CUPED}]
rows = 2000
seeds = "0-2"

[datasets.{OBS}]
rows = 3000
seeds = "0-2"
"""
# Runs `dgp generate`, and sends itself a signal at the first write or move whose target path contains `path_fragment`.
SIGNALLED_GENERATE_SCRIPT = """
import os, sys
from dgp_pipeline.cli.main import main
from dgp_pipeline.store.roots import open_filesystem
method_name, path_fragment, signal_number = sys.argv[1:]
is_s3 = "DGP_ROOT" in os.environ
filesystem_class = type(open_filesystem(os.environ.get("DGP_ROOT", ".")))
original_method = getattr(filesystem_class, method_name)

def call_with_signal(self, path, data_or_target):
    is_write = method_name == "write_bytes"
    if path_fragment in (path if is_write else data_or_target):
        if is_write and not is_s3:  # a local write can be left half done
            original_method(self, path, data_or_target[: len(data_or_target) // 2])
        setattr(filesystem_class, method_name, original_method)
        os.kill(os.getpid(), int(signal_number))
    original_method(self, path, data_or_target)

setattr(filesystem_class, method_name, call_with_signal)
sys.argv = ["dgp", "generate", "cuped_binary_26"]
main()
"""


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_dgp(*arguments, answer=""):
    """Run the CLI in this process, which saves seconds of imports."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with mock.patch.multiple(
        sys, argv=["dgp", *map(str, arguments)], stdin=io.StringIO(answer), stdout=stdout, stderr=stderr
    ):
        try:
            main()
        except SystemExit as exit_request:
            return CommandResult(exit_request.code, stdout.getvalue(), stderr.getvalue())


def run_command(*command, env=None, **options):
    completed = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    return CommandResult(completed.returncode, completed.stdout, completed.stderr)


def run_python(code, **options):
    result = run_command(sys.executable, "-c", code, **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip()


def assert_refused(result, *expected_fragments):
    assert (result.exit_code, result.stdout) == (2, ""), result
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for fragment in expected_fragments:
        assert fragment in result.stderr


def get_latest_directory(root, dataset):
    return root / dataset / json.loads((root / dataset / "latest.json").read_text())["version"]


def hash_files(directory, pattern="**/*"):
    """Return the SHA-256 of each file, except the lock and those that contain a timestamp."""
    excluded = {".dagster", "_releases", "_versions", "current", "_lock"}
    files = (path for path in directory.glob(pattern) if path.is_file() and excluded.isdisjoint(path.parts))
    return {str(path.relative_to(directory)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def stat_files(directory, pattern="**/*"):
    """Return each file's inode and modification time, which change when it is rewritten with the same bytes."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in directory.glob(pattern) if path.is_file()}


def copy_package(directory):
    """Copy the package for editing. Return its path, and the environment that puts it first on the search path."""
    package = directory / "dgp_pipeline"
    shutil.copytree(
        REPOSITORY_ROOT / "dgp_pipeline", package, ignore=shutil.ignore_patterns("__pycache__", "assets", "schemas")
    )
    for name in ("assets", "schemas"):
        shutil.copytree(REPOSITORY_ROOT / name, package / name, ignore=shutil.ignore_patterns("__pycache__"))
    return package, {"PYTHONPATH": str(directory), "PYTHONDONTWRITEBYTECODE": "1"}


def copy_fixture_store(name, root):
    """Copy a stored fixture, and restore the links that a clone with core.symlinks=false writes as text files."""
    shutil.copytree(REPOSITORY_ROOT / "tests" / name, root, symlinks=True)
    for link in root.glob("*/current"):
        if not link.is_symlink():
            target = link.read_text()
            link.unlink()
            link.symlink_to(target)


def write_config(rows, seeds="0-1", more="", directory=Path()):
    """Write a dgp.toml that enables one tiny dataset."""
    text = f'{more}\n[datasets.{OBS}]\nenabled = false\n[datasets.{CUPED}]\nrows = {rows}\nseeds = "{seeds}"\n'
    (directory / "dgp.toml").write_text(text)


def run_generate(*options):
    """Run `dgp generate` on the CUPED dataset, and return its version id."""
    result = run_dgp("generate", CUPED, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return result.json[0]["version"]


def connect_duckdb():
    return duckdb.connect(config={"autoinstall_known_extensions": False})


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout=120, interval=0.2):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(interval)
    return value


@contextlib.contextmanager
def start_background_process(*command, env=None, **options):
    """Start a process. On exit, stop it and its descendants."""
    process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            process_tree = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            process.send_signal(signal.SIGINT)
            for survivor in psutil.wait_procs(process_tree, timeout=10)[1]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    survivor.kill()
        process.wait()


def query_graphql(port, query):
    import requests

    return requests.post(f"http://127.0.0.1:{port}/graphql", json={"query": query}, timeout=60).json()["data"]
