"""Reference estimators for a treatment that is assigned to clusters of users."""

import numpy as np

from dgp_pipeline.estimators.inference import compare_means, read_arm_mask
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, ReferenceEstimator
from dgp_pipeline.model.numerics import Array


def estimate_cluster_means(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Compare the clusters' means. Valid for `cluster_ate`, and biased for `ate` if the effect depends on size."""
    sizes, outcome_sums, treated = _aggregate_clusters(data)
    return compare_means(outcome_sums / sizes, treated)


def estimate_cluster_robust(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Return the users' difference in means, with a cluster-robust (CR1) standard error. Valid for `ate`."""
    sizes, outcome_sums, treated = _aggregate_clusters(data)
    treated_mean, treated_variance = _compute_mean_and_variance(sizes[treated], outcome_sums[treated])
    control_mean, control_variance = _compute_mean_and_variance(sizes[~treated], outcome_sums[~treated])
    cluster_count = len(sizes)
    row_count = len(data.frame)
    correction = cluster_count / (cluster_count - 1) * (row_count - 1) / (row_count - 2)
    return float(treated_mean - control_mean), float(np.sqrt(correction * (control_variance + treated_variance)))


def _aggregate_clusters(data: FrameData) -> tuple[Array, Array, Array]:
    """Return each cluster's size, its sum of outcomes, and whether it is treated."""
    treated_rows = read_arm_mask(data)
    _, cluster_indices = np.unique(data["cluster_id"], return_inverse=True)
    treated = np.bincount(cluster_indices, treated_rows) > 0
    if min(treated.sum(), (~treated).sum()) < 2:
        raise ValueError(f"an arm has fewer than 2 clusters: d = 1 in {treated.sum()} of {len(treated)} clusters")
    return np.bincount(cluster_indices), np.bincount(cluster_indices, data["y"]), treated


def _compute_mean_and_variance(sizes: Array, outcome_sums: Array) -> tuple[float, float]:
    """Return the mean outcome of one arm's users, and the cluster-robust variance of that mean."""
    mean = outcome_sums.sum() / sizes.sum()
    return mean, ((outcome_sums - mean * sizes) ** 2).sum() / sizes.sum() ** 2


CLUSTER_MEANS = ReferenceEstimator("cluster_means", estimate_cluster_means, ("ate", "cluster_ate"))
CLUSTER_ROBUST = ReferenceEstimator("cluster_robust", estimate_cluster_robust, ("ate",))
