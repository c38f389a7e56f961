"""Redraw a fixed set of units with one change, such as their order or one stream, to test what a value depends on."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.streams import QuantileStream, Shape, Stream, create_generator

RELATIVE_TOLERANCE = 1e-8


@dataclass(frozen=True)
class ResampledSource:
    """A random source for a selection from a fixed set of units."""

    population_size: int  # the number of units in the fixed set
    order: Array  # the indices of the selected units
    redrawn: Collection[str] = ()  # the variables that get a second, independent set of random values

    @property
    def size(self) -> int:
        return len(self.order)

    def get_unit_indices(self) -> Array:
        return np.arange(self.size)

    def get_stream(self, variable: str) -> Stream:
        generator = create_generator("replay", variable, variable in self.redrawn)

        def draw_uniforms(shape: Shape) -> Array:
            return generator.random((self.population_size, *shape[1:]))[self.order]

        return QuantileStream(draw_uniforms)


def find_differences(first: Array, second: Array) -> Array:
    """Return a mask of the elements that differ by more than the rounding error of a matrix product or subtraction."""
    magnitudes = np.abs(first[np.isfinite(first)], dtype=float)
    scale = max(1.0, magnitudes.mean()) if len(magnitudes) else 1.0
    is_close = np.isclose(first, second, rtol=RELATIVE_TOLERANCE, atol=RELATIVE_TOLERANCE * scale, equal_nan=True)
    return np.asarray(~is_close)
