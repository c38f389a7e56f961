"""Parsing and formatting of seed lists."""

import itertools
import re
from collections.abc import Iterable

from dgp_pipeline.errors import InputError
from dgp_pipeline.integers import parse_integer

MAX_SEEDS = 100_000  # in one list
MAX_SEED = 2**31 - 1  # so that every query engine reads the `seed=` in a path as an integer
_SEED_RANGE_PATTERN = re.compile(r"\s*(?P<first>-?[0-9]+)\s*(?:[-–]\s*(?P<last>[0-9]+)\s*)?")

type Seeds = str | int | Iterable[int]


def parse_seeds(seeds: Seeds) -> tuple[int, ...]:
    """Return the distinct seeds in their given order, from a string such as "0-9,42", an integer or an iterable."""
    if isinstance(seeds, str):
        ranges = [_parse_seed_range(item) for item in seeds.split(",") if item.strip()]
        seeds = itertools.chain.from_iterable(ranges)
    elif not isinstance(seeds, Iterable):
        seeds = [seeds]
    values = list(itertools.islice(seeds, MAX_SEEDS + 1))  # the iterable may be huge or infinite
    if len(values) > MAX_SEEDS:
        raise InputError(f"too many seeds: the limit is {MAX_SEEDS:,} at a time")
    if not values:
        raise InputError("no seeds were given; expected seeds and ranges, such as 0-9,42")
    return tuple(dict.fromkeys(_parse_seed(value) for value in values))


def _parse_seed(value: object) -> int:
    return parse_integer("seed", value, 0, MAX_SEED)


def _parse_seed_range(text: str) -> range:
    """Parse one seed, such as "42", or an inclusive range, such as "0-9"."""
    match = _SEED_RANGE_PATTERN.fullmatch(text)
    if not match:
        raise InputError(f"seeds must be integers or ranges, such as 0-9,42; got {text.strip()!r}")
    first = _parse_seed(match["first"])
    last = _parse_seed(match["last"] or match["first"])
    if first > last:
        raise InputError(f"the seed range {first}-{last} is reversed; write {last}-{first}")
    return range(first, last + 1)


def format_seeds(seeds: Iterable[int], max_ranges: int | None = None) -> str:
    """Format seeds as sorted ranges, such as "0-9,42". After `max_ranges` ranges, give only the total count."""
    sorted_seeds = sorted(seeds)
    ranges: list[list[int]] = []  # [first, last]
    for seed in sorted_seeds:
        if ranges and seed == ranges[-1][1] + 1:
            ranges[-1][1] = seed
        else:
            ranges.append([seed, seed])
    text = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges[:max_ranges])
    if max_ranges is not None and len(ranges) > max_ranges:
        text += f",… ({len(sorted_seeds):,} in all)"
    return text
