"""The version ids, constants and true effects of release 0.1.0. Never regenerate released.json."""

import json

import pytest
from helpers import REPOSITORY_ROOT

from dgp_pipeline.config import read_config
from dgp_pipeline.model.versioning import compute_version_id

RELEASED_VALUES = json.loads((REPOSITORY_ROOT / "tests/data/released.json").read_text())


@pytest.mark.parametrize("name", RELEASED_VALUES)
def test_version_id_matches_release(name):
    assert compute_version_id(read_config().get_dataset(name)) == RELEASED_VALUES[name]["version"]


@pytest.mark.parametrize("name", RELEASED_VALUES)
def test_constants_and_effects_match_release(name):
    population = read_config().get_dataset(name).population
    estimates = population.constants | population.effects
    expected = {key: value for key, value in RELEASED_VALUES[name].items() if key != "version"}
    assert {key: estimates[key].value for key in expected} == pytest.approx(expected, rel=1e-12)
