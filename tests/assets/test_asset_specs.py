"""The asset graph that `build_definitions` declares."""

import dagster as dg
import pytest
from dagster_helpers import TABLES
from helpers import CUPED, OBS, SMALL_CONFIG, run_dgp

from dgp_pipeline import build_definitions


@pytest.fixture(scope="module")
def definitions(tmp_path_factory):
    config_path = tmp_path_factory.mktemp("specs") / "dgp.toml"
    config_path.write_text(SMALL_CONFIG)
    return build_definitions(config_path)


@pytest.fixture(scope="module")
def specs(definitions):
    return {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}


def get_upstream_names(spec):
    return {dependency.asset_key.path[1] for dependency in spec.deps}


def get_source_columns(spec, column_name):
    dependencies = spec.metadata["dagster/column_lineage"].deps_by_column[column_name]
    return {dependency.column_name for dependency in dependencies}


def test_definitions_are_loadable(definitions):
    dg.Definitions.validate_loadable(definitions)


def test_dependencies_are_the_tables_that_equations_read(specs):
    calibrated_covariates = {"raw_confounders", "derived_features", "calibration"}
    assert get_upstream_names(specs[f"{OBS}/treatment"]) == calibrated_covariates
    assert get_upstream_names(specs[f"{CUPED}/y_pre"]) == calibrated_covariates
    assert get_upstream_names(specs[f"{CUPED}/treatment"]) == set()
    assert get_upstream_names(specs[f"{CUPED}/observed"]) == set(TABLES) - {"oracle", "observed"}


def test_every_asset_has_a_description(specs):
    assert all(spec.description for spec in specs.values())


def test_every_check_is_blocking(definitions):
    assert {check.blocking for asset in definitions.assets for check in asset.check_specs} == {True}


def test_column_lineage_lists_the_inputs_of_an_equation(specs):
    sources = get_source_columns(specs[f"{OBS}/derived_features"], "referred_user")
    assert sources == {"tenure_months", "mobile_user", "urban_resident"}


def test_column_lineage_includes_a_latent_only_where_it_is_read(specs):
    for table, column_name in [("y_pre", "y_pre"), ("outcomes", "y"), ("oracle", "y0"), ("oracle", "y1")]:
        assert "latent_u" in get_source_columns(specs[f"{CUPED}/{table}"], column_name)
    assert "latent_u" not in get_source_columns(specs[f"{CUPED}/oracle"], "g0")


def test_scenario_gets_assets_only_after_it_is_generated(store_path):
    assert len(build_definitions().assets) == 2
    assert run_dgp("generate", "cuped_no_effect", "--seeds", 0, "--json").json[0]["true_ate"] == 0
    assert len(build_definitions().assets) == 3
