"""Quasi-Monte Carlo point sets for integrals over the population."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.streams import QuantileStream, Shape, Stream, create_generator

# A Korobov rule: a prime number of points, and a multiplier with low P2 discrepancy in 11 dimensions.
LATTICE_POINT_COUNT = 32_749
LATTICE_MULTIPLIER = 5_105


@dataclass(frozen=True)
class QmcSource:
    """A low-discrepancy point set in the unit cube, with one point for each unit and one axis for each variable."""

    key: str  # seeds the pseudo-random fallback
    get_coordinates: Callable[[int], Array]  # of all points, along the axis with the given index
    size: int
    fixed_axes: Sequence[str]  # the variables of the first axes; the others get theirs in order of first use
    axis_indices: dict[str, int] = field(default_factory=dict)  # of the variables used so far

    def get_unit_indices(self) -> Array:
        return np.arange(self.size)

    def get_stream(self, variable: str) -> Stream:
        def draw_uniforms(shape: Shape) -> Array:
            # A point has one coordinate for each variable, so several values for each unit must be pseudo-random.
            if len(shape) > 1:
                return create_generator(self.key, variable).random(shape)
            return self.get_coordinates(self._assign_axis(variable))

        return QuantileStream(draw_uniforms)

    def _assign_axis(self, variable: str) -> int:
        variables = list(dict.fromkeys([*self.fixed_axes, *self.axis_indices, variable]))
        return self.axis_indices.setdefault(variable, variables.index(variable))


def create_lattice(replicate_index: int, fixed_axes: Sequence[str], point_count: int) -> QmcSource:
    """Create a randomly shifted lattice. Its means are unbiased, and much more accurate than a random sample's."""

    def compute_coordinates(axis_index: int) -> Array:
        generator = create_generator("lattice", axis_index, replicate_index)
        if point_count < LATTICE_POINT_COUNT:  # a subset of a lattice is not evenly distributed
            return generator.random(point_count)
        shifted = _compute_unshifted_coordinates(axis_index) + generator.random()
        shifted -= shifted >= 1  # modulo 1
        # The tent transform makes integrands periodic, for which a lattice rule converges faster.
        return np.asarray(1 - np.abs(2 * shifted - 1))

    return QmcSource(f"lattice {replicate_index}", compute_coordinates, point_count, fixed_axes)


def iter_sobol_blocks(
    replicate_index: int, fixed_axes: Sequence[str], dimension_count: int, points_per_block: int, block_count: int
) -> Iterator[QmcSource]:
    """Yield consecutive blocks of a scrambled Sobol' sequence, which is more accurate than a lattice on heavy tails."""
    from scipy.stats import qmc  # takes 0.7 s, which is why calibration uses lattices

    engine = qmc.Sobol(max(dimension_count, 1), rng=create_generator("sobol", replicate_index))
    for block_index in range(block_count):
        coordinates = engine.random(points_per_block).T
        key = f"sobol {replicate_index} {block_index}"
        yield QmcSource(key, coordinates.__getitem__, points_per_block, fixed_axes)


@functools.cache
def _compute_unshifted_coordinates(axis_index: int) -> Array:
    step = pow(LATTICE_MULTIPLIER, axis_index, LATTICE_POINT_COUNT)
    return np.arange(LATTICE_POINT_COUNT) * step % LATTICE_POINT_COUNT / LATTICE_POINT_COUNT
