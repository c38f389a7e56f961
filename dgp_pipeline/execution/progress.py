"""Progress callbacks, and a progress bar on stderr."""

import sys
from collections.abc import Callable
from typing import NoReturn

from tqdm import tqdm

# The logger of the line for each published seed, which a handler with a high cost per record can filter out.
SEED_LOGGER_NAME = "dgp_pipeline.pipeline.publish.seeds"

# Receives the number of rows completed since the previous call.
type ProgressCallback = Callable[[int], object]


def ignore_progress(row_count: int) -> None:
    """Do nothing. This is the default `ProgressCallback`."""


def create_progress_bar(label: str, total: int, unit: str, delay: float = 0, enabled: bool = True) -> tqdm[NoReturn]:
    """Return a progress bar that appears after `delay` seconds."""
    # Redirected stderr keeps every refresh, so refresh it rarely.
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        unit_scale=total > 9999,
        delay=delay,
        mininterval=0.1 if is_interactive else 10,
        disable=not enabled,
    )
