"""The built-in processes, one module each."""

import functools

from dgp_pipeline.checks.certification import require_certified
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.declarations import is_built_in
from dgp_pipeline.processes.ab_revenue import AbRevenue
from dgp_pipeline.processes.cluster_trial import ClusterTrial
from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26
from dgp_pipeline.processes.iv_offer import IvOffer
from dgp_pipeline.processes.multi_arm import ThreeArms
from dgp_pipeline.processes.obs_hidden import ObsHidden
from dgp_pipeline.processes.obs_hte_26_rich import ObsHte26Rich
from dgp_pipeline.processes.panel_rollout import PanelRollout

CORE_DATASET_NAMES = (CupedBinary26.name, ObsHte26Rich.name)  # enabled by default


@functools.cache
def get_built_in_datasets() -> dict[str, Dataset]:
    """Return the default dataset of each built-in process, by name."""
    processes = (CupedBinary26, ObsHte26Rich, AbRevenue, ThreeArms, IvOffer, ObsHidden, ClusterTrial, PanelRollout)
    return {process.name: Dataset.from_process(process) for process in processes}


@functools.cache
def get_scenario_datasets() -> dict[str, Dataset]:
    """Return the scenarios of all built-in processes, by name."""
    return {
        scenario.name: scenario for dataset in get_built_in_datasets().values() for scenario in dataset.list_scenarios()
    }


def certify_user_process(dataset: Dataset) -> None:
    """Raise if the dataset's process is user-defined and fails certification.

    Built-in processes are skipped, because benchmarks/sweep.py certifies them over their parameter ranges.
    """
    if not is_built_in(dataset.process):
        require_certified(dataset.population)
