"""Causal-inference benchmark data with known, verified effects."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dgp_pipeline.api import certify, generate, generate_obs_hte_26_rich, load, make_cuped_binary_26, true_effects
    from dgp_pipeline.assets.definitions import DgpComponent, build_definitions, seed_partitions
    from dgp_pipeline.estimators.protocol import OracleBound
    from dgp_pipeline.inputs.user_table import semi_synthetic
    from dgp_pipeline.scoring.evaluate import evaluate, reference_estimators
    from dgp_pipeline.scoring.measures import summarize
    from dgp_pipeline.studies import Study, study

__all__ = [
    "DgpComponent",
    "OracleBound",
    "Study",
    "build_definitions",
    "certify",
    "evaluate",
    "generate",
    "generate_obs_hte_26_rich",
    "load",
    "make_cuped_binary_26",
    "reference_estimators",
    "seed_partitions",
    "semi_synthetic",
    "study",
    "summarize",
    "true_effects",
]
# The modules that define those names, in order of increasing import time.
_EXPORTING_MODULES = (
    "api",
    "estimators.protocol",
    "scoring.measures",
    "scoring.evaluate",
    "studies",
    "inputs.user_table",
    "assets.definitions",
)


def __getattr__(name: str) -> object:
    """Import an exported name on first use, so that `dgp --help` does not load NumPy, pandas or Dagster."""
    if name in __all__:
        for module_name in _EXPORTING_MODULES:
            module = importlib.import_module(f"{__name__}.{module_name}")
            if hasattr(module, name):
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
