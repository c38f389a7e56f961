"""What generated values and version ids depend on, and what they must not depend on."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import CUPED, OBS, REPOSITORY_ROOT, copy_package, replace_in_file, run_python
from hypothesis import given
from hypothesis import strategies as st

from dgp_pipeline import generate
from dgp_pipeline.model.streams import ROWS_PER_BLOCK
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.processes import get_built_in_datasets

PRINT_VERSION_IDS_SCRIPT = """
import json
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.processes import get_built_in_datasets
print(json.dumps({name: compute_version_id(dataset) for name, dataset in get_built_in_datasets().items()}))
"""


def compute_version_ids():
    return {name: compute_version_id(dataset) for name, dataset in get_built_in_datasets().items()}


def compute_version_ids_in_subprocess(env):
    return json.loads(run_python(PRINT_VERSION_IDS_SCRIPT, env=env))


def assert_frames_identical(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("name", [CUPED, OBS])
def test_values_and_version_id_match_golden_file(name):
    """A failure means that the data, and so the version id, changed with this code or with NumPy's streams."""
    golden = json.loads((REPOSITORY_ROOT / "tests/data/golden.json").read_text())[name]
    frame = generate(name, n=ROWS_PER_BLOCK + 2, seed=42)
    assert list(frame) == list(golden["rows"])
    for column, expected in golden["rows"].items():
        np.testing.assert_allclose(frame[column].iloc[[0, 1, -1]], expected, rtol=1e-12, atol=1e-13)
    assert compute_version_id(get_built_in_datasets()[name]) == golden["version"]


@pytest.mark.parametrize("name", [CUPED, OBS])
def test_values_do_not_depend_on_thread_count_or_earlier_calls(name, monkeypatch):
    frames = []
    for thread_count in (1, 5):
        monkeypatch.setenv("DGP_THREADS", str(thread_count))
        generate(name, n=10, seed=thread_count)  # a different earlier call in each iteration
        frames.append(generate(name, n=3 * ROWS_PER_BLOCK + 5, seed=7))
    assert_frames_identical(*frames)


@pytest.mark.parametrize("name", [CUPED, OBS])
@given(
    row_count=st.integers(1, 70_000) | st.sampled_from([ROWS_PER_BLOCK - 1, ROWS_PER_BLOCK, ROWS_PER_BLOCK + 1]),
    seed=st.integers(0, 2**31),
)
def test_smaller_sample_is_prefix_of_larger_sample(name, row_count, seed):
    assert_frames_identical(generate(name, n=row_count, seed=seed), generate(name, n=70_000, seed=seed).head(row_count))


@pytest.mark.parametrize(
    ("name", "params", "expected_changed_columns"),
    [
        (CUPED, {"theta_logit": 1}, {"y", "tau_link", "g1", "cate", "y1"}),
        (CUPED, {"pre_target_corr": 0.3}, {"y_pre"}),
        (CUPED, {"treatment_rate": 0.2}, {"d", "m", "y"}),
        (OBS, {"effect_scale": 2}, {"y", "tau_link", "tau_zi", "g1", "cate", "y1"}),
        (OBS, {"selection_strength": 2}, {"d", "m", "y"}),
        (OBS, {"gamma_shape": 1}, {"y", "y0", "y1"}),
    ],
)
def test_parameter_changes_only_dependent_columns(name, params, expected_changed_columns):
    default_frame = generate(name, n=10_000)
    modified_frame = generate(name, n=10_000, **params)
    changed_columns = {column for column in default_frame if not default_frame[column].equals(modified_frame[column])}
    assert changed_columns == expected_changed_columns


def test_streams_are_independent_across_processes_seeds_blocks_and_variables():
    draws = [
        get_built_in_datasets()[name]
        .population.create_source(seed, block_index, 1000)
        .get_stream(variable)
        .random(1000)
        for name in (CUPED, OBS)
        for seed in (0, 1, 10)
        for block_index in (0, 1, 10)
        for variable in ("tenure_months", "d")
    ]
    assert len(np.unique(draws)) == np.size(draws)
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.15


def test_numpy_global_generator_is_not_used():
    np.random.seed(1)
    expected = np.random.random()
    np.random.seed(1)

    # No other test uses this parameter value, so calibration and integration are not cached.
    dataset = get_built_in_datasets()[OBS].with_overrides(params={"score_bound": 2.125})
    assert dataset.population.effects["ate"].value > 0
    generate(OBS, n=10)
    generate(CUPED, n=10)
    assert np.random.random() == expected


def test_version_id_ignores_how_values_are_written():
    dataset = get_built_in_datasets()[OBS]
    assert compute_version_id(dataset.with_overrides("1e5", {"effect_scale": "1"})) == compute_version_id(dataset)


def test_version_id_depends_on_row_count_and_parameters():
    dataset = get_built_in_datasets()[OBS]
    variants = [dataset, dataset.with_overrides(5), dataset.with_overrides(params={"gamma_shape": 2})]
    assert len({compute_version_id(variant) for variant in variants}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("env", [{"DGP_THREADS": "1"}, {"NPY_DISABLE_CPU_FEATURES": "X86_V3"}])
def test_version_id_does_not_depend_on_thread_count_or_cpu_features(env):
    assert compute_version_ids_in_subprocess(env) == compute_version_ids()


@pytest.mark.parametrize(
    ("module", "old_text", "new_text", "expected_changed_datasets"),
    [
        ("users", "0.015 * self.tenure_months", "0.015001 * self.tenure_months", {OBS}),
        (CUPED, "region_eu=0.06", "region_eu=0.0601", {CUPED}),
        (OBS, "-0.8 + linear_term + g_zi", "-0.8 + linear_term + g_zi  # a comment", set()),
        (CUPED, "Months since sign-up.", "Months since joining.", set()),
    ],
    ids=["shared coefficient", "process coefficient", "comment", "description"],
)
def test_version_id_depends_on_equations_and_not_on_prose(
    tmp_path, module, old_text, new_text, expected_changed_datasets
):
    package_directory, env = copy_package(tmp_path / "copy")
    replace_in_file(package_directory / f"processes/{module}.py", old_text, new_text)
    original_ids = compute_version_ids()
    edited_ids = compute_version_ids_in_subprocess(env)
    assert {name for name in (CUPED, OBS) if edited_ids[name] != original_ids[name]} == expected_changed_datasets
