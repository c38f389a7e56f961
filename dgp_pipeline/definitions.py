"""The Dagster code location, configured by `dgp.toml`, `$DGP_CONFIG` and `$DGP_ROOT`."""

from dgp_pipeline.assets.definitions import build_definitions

defs = build_definitions()
