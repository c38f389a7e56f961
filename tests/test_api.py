import inspect
import shutil

import pandas as pd
import pytest
from helpers import CUPED, OBS, REPOSITORY_ROOT, assert_refused, get_latest_directory, run_dgp, run_python

from dgp_pipeline import generate, generate_obs_hte_26_rich, load, make_cuped_binary_26
from dgp_pipeline.processes import get_built_in_datasets, get_scenario_datasets

GENERATORS = {CUPED: make_cuped_binary_26, OBS: generate_obs_hte_26_rich}


@pytest.mark.parametrize("name", GENERATORS)
def test_attrs_account_for_every_column(name):
    frame = GENERATORS[name](n=50)
    roles = frame.attrs
    observed = [
        "user_id",
        roles["outcome"],
        roles["treatment"],
        *roles["confounders"],
        *filter(None, [roles["pre_period"]]),
    ]
    assert list(frame) == observed + roles["oracle"]
    assert {"m", "tau_link", "g0", "g1", "cate", "y0", "y1"} <= set(roles["oracle"])
    pd.testing.assert_frame_equal(GENERATORS[name](n=50, include_oracle=False), frame[observed])
    assert list(frame.user_id) == list(range(1, 51))


@pytest.mark.parametrize("name", GENERATORS)
def test_every_parameter_is_a_keyword_that_takes_effect(name):
    keymessage, default_frame = inspect.signature(GENERATORS[name]).parameters, GENERATORS[name](n=500)
    for key, spec in get_built_in_datasets()[name].params.get_specs().items():
        assert keymessage[key].default == spec.default
        changed_value = not spec.default if isinstance(spec.default, bool) else spec.default * 0.9
        changed_frame = GENERATORS[name](n=500, **{key: changed_value})
        assert not changed_frame.equals(default_frame)
        assert changed_frame.equals(generate(name, n=500, **{key: changed_value}))


def test_pre_name_renames_the_pre_period_column():
    frame = make_cuped_binary_26(n=5, pre_name="before")
    assert frame.attrs["pre_period"] == "before"
    assert list(frame.before) == list(make_cuped_binary_26(n=5).y_pre)
    with pytest.raises(ValueError, match="pre_name"):
        make_cuped_binary_26(pre_name="cate", include_oracle=False)


@pytest.mark.parametrize("name", get_scenario_datasets())
def test_scenarios_differ_from_their_process(name):
    frame = generate(name)
    assert not frame.equals(generate(get_scenario_datasets()[name].process.name))
    assert (frame.filter(like="cate") == 0).all(axis=None) == name.endswith("no_effect")


@pytest.mark.parametrize(
    ("name", "keymessage", "message"),
    [
        (CUPED, {"theta_logt": "0.2"}, "did you mean 'theta_logit'"),
        (CUPED, {"theta_logit": float("nan")}, "theta_logit must be a number from 0 to 5; got nan"),
        (CUPED, {"theta_logit": -0.1}, "theta_logit must be"),
        (CUPED, {"add_pre": "maybe"}, "true or false"),
        (CUPED, {"pre_target_corr": 0.9}, "must be at most 0.72"),
        (CUPED, {"baseline_gain": 1}, "must be at most 0.45"),
        (CUPED, {"baseline_gain": 0, "latent_strength": 0}, "must be at most 0.0"),
        (OBS, {"treatment_rate": 5}, "from 0.001 to 0.999"),
        (OBS, {"gamma_shape": float("inf")}, "gamma_shape must be"),
        (OBS, {"n": 0}, "number of rows"),
        (OBS, {"n": 1.5}, "number of rows"),
        (OBS, {"n": 10**11}, "10,000,000,000"),
    ],
)
def test_python_and_cli_report_the_same_error(tmp_path, name, keymessage, message):
    with pytest.raises(ValueError, match=message) as caught:
        GENERATORS[name](**keymessage)
    options = [f"--rows={value}" if key == "n" else f"--set={key}={value}" for key, value in keymessage.items()]
    assert_refused(run_dgp("generate", name, *options), str(caught.value))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", [-1, 0.5, None, True, "x"])
def test_invalid_seed_is_rejected(seed):
    with pytest.raises(ValueError, match="seed must be an integer"):
        make_cuped_binary_26(seed=seed)


def test_frame_larger_than_memory_is_rejected():
    with pytest.raises(ValueError, match=r"GB of memory.*dgp generate"):
        generate_obs_hte_26_rich(n=10**10)


def test_generating_imports_neither_dagster_nor_pandera_and_writes_nothing(tmp_path):
    code = "import sys, dgp_pipeline as p; p.make_cuped_binary_26(); p.evaluate\n"
    code += "print({'dagster', 'pandera'} & set(sys.modules))"
    assert run_python(code) == "set()"
    assert not list(tmp_path.iterdir())


def test_load_returns_seeds_in_the_requested_order(store_path):
    assert list(load(CUPED, seeds=[2, 0]).seed.unique()) == [2, 0]


def test_load_sets_the_roles_and_the_version_in_attrs(store_path):
    role_attrs = make_cuped_binary_26(include_oracle=False).attrs
    assert load(CUPED).attrs == role_attrs | {"version": get_latest_directory(store_path, CUPED).name}


def test_load_returns_categories_as_text(store_path):
    assert set(load(CUPED, "raw_confounders", seeds=1).plan_tier) == {"free", "plus", "pro"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": "2-4"}, "seeds 3-4"),
        ({"table": "orcale"}, "did you mean 'oracle'"),
        ({"version": "../x"}, "unknown version"),
        ({"root": "elsewhere"}, "run dgp generate"),
    ],
)
def test_load_names_the_invalid_argument(store_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        load(CUPED, **arguments)


def test_load_rejects_a_corrupt_file(store_path):
    directory = get_latest_directory(store_path, CUPED) / "observed"
    shutil.copy(directory / "seed=0/part-00000.parquet", directory / "seed=1")
    with pytest.raises(RuntimeError, match=r"is corrupt\. Run `dgp verify --repair`"):
        load(CUPED)


def test_store_of_0_1_0_opens_completely(tmp_path):
    """The store was written by release 0.1.0. Never generate it again: later releases must open it as it is."""
    shutil.copytree(REPOSITORY_ROOT / "tests/data/store_0_1_0", tmp_path / "data")
    assert run_dgp("verify").exit_code == 0
    for entry in run_dgp("list", "--json").json:
        assert (entry["seeds"], entry["rows"], entry["latest"]) == ([0, 1], 40, True)
        for table in ("raw_confounders", "derived_features", "treatment", "outcomes", "oracle", "observed"):
            assert list(load(entry["dataset"], table).user_id) == list(range(1, 41)) * 2
        assert "CREATE OR REPLACE VIEW" in run_dgp("sql", entry["dataset"]).stdout
        assert run_dgp("score", entry["dataset"], "--json").json[0]["seeds"] == 2
    assert load(CUPED, "y_pre").y_pre.sum() == pytest.approx(-1.6368387825429132, rel=1e-12)
    assert load(OBS).y.sum() == pytest.approx(5516.778945879037, rel=1e-12)
