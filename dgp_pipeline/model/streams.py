"""Random streams, one for each variable, and the sources that provide them for a block of units."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from dgp_pipeline.model.numerics import Array, Value

# Streams are reseeded for each block, so changing this number changes the data.
# A unit (a user or a cluster, which has one or more rows) never spans two blocks.
ROWS_PER_BLOCK = 32_768
BLOCKS_PER_PART = 8  # a part is one Parquet file
ROWS_PER_PART = BLOCKS_PER_PART * ROWS_PER_BLOCK

type Shape = tuple[int, ...]


class Stream(Protocol):
    """The methods of NumPy's `Generator` that distributions may use. One call draws for all units, in unit order."""

    def random(self, size: Shape, /) -> Array: ...
    def standard_normal(self, size: Shape, /) -> Array: ...
    def standard_gamma(self, shape: Value, size: Shape, /) -> Array: ...


class RandomSource(Protocol):
    """The randomness of one block of units: a stream for each variable."""

    @property
    def size(self) -> int:
        """The number of units."""

    def get_unit_indices(self) -> Array:
        """Return each unit's zero-based index within its seed."""

    def get_stream(self, variable: str) -> Stream:
        """Return the stream of `variable`, positioned at its start."""


def create_generator(*key: object) -> np.random.Generator:
    """Create a generator that is seeded with a hash of `key`, so that different keys give independent streams."""
    digest = hashlib.blake2b("/".join(map(str, key)).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest)))


@dataclass(frozen=True)
class SeededSource:
    """The pseudo-random source of the first `size` units in one block of one seed."""

    process_name: str
    seed: int | str  # the certificate uses a string, so that it shares no stream with a dataset's seeds
    block_index: int
    first_unit_index: int
    size: int

    def get_unit_indices(self) -> Array:
        return np.arange(self.first_unit_index, self.first_unit_index + self.size)

    def get_stream(self, variable: str) -> Stream:
        return create_generator(self.process_name, variable, self.seed, self.block_index)


@dataclass(frozen=True)
class BatchedSource:
    """Sources of equal size, concatenated. Units are independent, so one block can hold many seeds of few rows."""

    sources: Sequence[SeededSource]

    @property
    def size(self) -> int:
        return len(self.sources) * self.sources[0].size

    def get_unit_indices(self) -> Array:
        return np.concatenate([source.get_unit_indices() for source in self.sources])

    def get_stream(self, variable: str) -> Stream:
        return _BatchedStream([source.get_stream(variable) for source in self.sources])


@dataclass(frozen=True)
class _BatchedStream:
    """A stream that draws an equal share of the units from each of `streams`."""

    streams: Sequence[Stream]

    def random(self, size: Shape, /) -> Array:
        size_per_stream = self._split_size(size)
        return np.concatenate([stream.random(size_per_stream) for stream in self.streams])

    def standard_normal(self, size: Shape, /) -> Array:
        size_per_stream = self._split_size(size)
        return np.concatenate([stream.standard_normal(size_per_stream) for stream in self.streams])

    def standard_gamma(self, shape: Value, size: Shape, /) -> Array:
        size_per_stream = self._split_size(size)
        if np.ndim(shape) == 0:
            return np.concatenate([stream.standard_gamma(shape, size_per_stream) for stream in self.streams])
        # The gamma shape parameter differs between units, so each stream gets its units' values.
        shapes = np.split(np.broadcast_to(shape, size), len(self.streams))
        pairs = zip(self.streams, shapes, strict=True)
        return np.concatenate([stream.standard_gamma(stream_shape, size_per_stream) for stream, stream_shape in pairs])

    def _split_size(self, size: Shape) -> Shape:
        return (size[0] // len(self.streams), *size[1:])


@dataclass(frozen=True)
class QuantileStream:
    """A stream that transforms uniform values with each distribution's quantile function."""

    draw_uniforms: Callable[[Shape], Array]

    def random(self, size: Shape, /) -> Array:
        return self.draw_uniforms(size).clip(1e-15, 1 - 1e-15)  # the quantiles at 0 and 1 may be infinite

    def standard_normal(self, size: Shape, /) -> Array:
        return special.ndtri(self.random(size))

    def standard_gamma(self, shape: Value, size: Shape, /) -> Array:
        return np.asarray(special.gammaincinv(shape, self.random(size)))
