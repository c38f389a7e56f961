"""The file names, JSON keys and Parquet columns that release 0.2.0 stores. The expected ones were recorded with it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

EXPECTED_PATH = Path(__file__).parents[1] / "data" / "released" / "stored_keys.json"
CONFIG = """
[datasets.pinned]
process = "pinned:Pinned"
rows = 500
seeds = "0-1"
"""
PROCESS_MODULE = '''
import numpy as np

from dgp_pipeline import generate
from dgp_pipeline.authoring import rules
from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26

REJECTED_VALUE = generate("cuped_binary_26", n=1, seed=7)["tenure_months"][0]


class Pinned(CupedBinary26):
    """Seed 7 fails a check, so that the store holds a failure record."""

    @classmethod
    def checks(cls, population):
        statements = {"not seed 7": lambda block: np.asarray(block.tenure_months != REJECTED_VALUE)}
        return [*super().checks(population), rules("oracle", "rejects_seed_7", "Rejects seed 7.", statements)]
'''


def run_dgp(directory, *arguments):
    return subprocess.run([sys.executable, "-m", "dgp_pipeline", *arguments], cwd=directory, capture_output=True)


def collect_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, f"{prefix}[]")}
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in collect_key_paths(item, f"{prefix}.{key}")}
    return {prefix}


def read_keys(path):
    if path.suffix == ".json":
        return sorted(collect_key_paths(json.loads(path.read_bytes())))
    if path.suffix == ".parquet":
        schema = pq.read_schema(path)
        return [*(f"{field.name}: {field.type}" for field in schema), *sorted(map(bytes.decode, schema.metadata))]
    return []


def generate_and_read_keys(directory):
    """Return the keys of each kind of stored file, by its path with the version id and the seed masked."""
    (directory / "dgp.toml").write_text(CONFIG)
    (directory / "pinned.py").write_text(PROCESS_MODULE)
    result = run_dgp(directory, "generate", "pinned", "--seeds", "0-1,7")
    assert result.returncode == 1, result.stderr
    dataset_directory = directory / "data" / "pinned"
    keys = {}
    for path in sorted(dataset_directory.rglob("*")):
        if path.is_file():
            relative_path = path.relative_to(dataset_directory).as_posix()
            keys[re.sub(r"v[0-9a-f]{12}|(?<=seed=)\d+", "*", relative_path)] = read_keys(path)
    return keys


def test_stored_keys_match_release(tmp_path):
    assert generate_and_read_keys(tmp_path) == json.loads(EXPECTED_PATH.read_text("utf-8"))
