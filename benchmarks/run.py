"""Time dgp-pipeline against Causalis. Prints the Markdown tables of docs/performance.md.

python benchmarks/run.py [--quick] [SECTION ...]
"""

import argparse
import functools
import os
import platform
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from causalis.scenarios.cuped.dgp import generate_cuped_tweedie_26, make_cuped_binary_26
from causalis.scenarios.did.dgp import generate_did_gamma_26
from causalis.scenarios.iv.dgp import generate_offer_iv_26
from causalis.scenarios.multi_unconfoundedness.dgp import generate_multitreatment_gamma_26
from causalis.scenarios.unconfoundedness.dgp import generate_obs_hte_26_rich

from dgp_pipeline import generate, load, study
from dgp_pipeline.config import resolve_dataset

OBS, CUPED = "obs_hte_26_rich", "cuped_binary_26"
PANEL_OPTIONS = {"n_pre_periods": 4, "n_post_periods": 4, "n_cohorts": 3, "return_panel_data": False}  # eight periods
CAUSALIS_GENERATORS = {
    OBS: generate_obs_hte_26_rich,
    CUPED: make_cuped_binary_26,
    "ab_revenue": generate_cuped_tweedie_26,
    "multi_arm": generate_multitreatment_gamma_26,
    "iv_offer": generate_offer_iv_26,
}
PROCESS_NAMES = [*CAUSALIS_GENERATORS, "panel_rollout", "obs_hidden", "cluster_trial"]
QUICK_SCALE_DIVISOR = 50
# A small parent runs each command and prints its peak memory. A child of this process would inherit its large heap.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

type TableRows = Iterator[list[str]]  # the header first


@dataclass(frozen=True)
class CommandCost:
    seconds: float
    peak_megabytes: float  # of its largest process


def generate_with_causalis(dataset: str, row_count: int, seed: int = 1) -> pd.DataFrame:
    if dataset == "panel_rollout":
        unit_count = row_count // 16
        return generate_did_gamma_26(n_treated_units=unit_count, n_control_units=unit_count, seed=seed, **PANEL_OPTIONS)
    return CAUSALIS_GENERATORS[dataset](n=row_count, seed=seed, include_oracle=True, return_causal_data=False)


def write_with_causalis(dataset: str, row_count: int, directory: str) -> None:
    generate_with_causalis(dataset, row_count).to_parquet(f"{directory}/loop.parquet")


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_best_seconds(*functions: Callable[[], object], round_count: int = 5) -> list[float]:
    """Return each function's best time. They alternate, because a machine's speed drifts, for 0.3 s or more a round."""
    timings: list[list[float]] = [[] for _ in functions]
    for _ in range(round_count):
        for function, function_timings in zip(functions, timings, strict=True):
            deadline = time.perf_counter() + 0.3
            function_timings.append(measure_seconds(function))
            while time.perf_counter() < deadline:
                function_timings.append(measure_seconds(function))
    return [min(function_timings) for function_timings in timings]


def measure_command(directory: str, *arguments: object) -> CommandCost:
    """Run `dgp` in a new process, so that the time includes its imports."""
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, sys.executable, "-m", "dgp_pipeline", *map(str, arguments)]
    start = time.perf_counter()
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"dgp {arguments} failed:\n{result.stderr}")
    return CommandCost(time.perf_counter() - start, int(result.stdout) / 1000)


def measure_publishing(directory: str, dataset: str, seed_count: int, row_count: int) -> CommandCost:
    Path(directory, "dgp.toml").write_text(f'[datasets.{dataset}]\nrows = {row_count}\nseeds = "1-{seed_count}"')
    return measure_command(directory, "generate", dataset)


def format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def format_comparison(peer_seconds: float, our_seconds: float) -> list[str]:
    return [format_duration(peer_seconds), format_duration(our_seconds), f"{peer_seconds / our_seconds:.3g}×"]


def measure_api(scale_divisor: int) -> TableRows:
    yield ["process", "rows", "Causalis", "ours", "ratio"]
    large_row_count = 1_000_000 // scale_divisor
    cases = []
    for name in (OBS, CUPED):
        cases += [(name, 777), (name, resolve_dataset(name).row_count), (name, large_row_count)]
    cases += [(name, large_row_count) for name in PROCESS_NAMES[2:6]]
    for name, row_count in cases:
        timings = measure_best_seconds(
            functools.partial(generate_with_causalis, name, row_count),
            functools.partial(generate, name, row_count),
            round_count=5 if name == CUPED or row_count < 10**6 else 3,
        )
        yield [f"`{name}`", f"{row_count:,}", *format_comparison(*timings)]


def measure_dagster(scale_divisor: int) -> TableRows:
    yield ["dataset", "seeds", "rows", "bare loop", "`dgp generate`", "ratio", "peak MB", "history MB"]
    cases = [
        (CUPED, 1000 // scale_divisor, 10_000),
        (OBS, max(7 // scale_divisor, 1), 100_000),
        (OBS, 100 // scale_divisor, 100_000),
        (OBS, 1, 20_000_000 // scale_divisor),
    ]
    for name, seed_count, row_count in cases:
        timed_row_count = min(row_count, 1_000_000)  # Causalis's time for more rows is extrapolated
        with tempfile.TemporaryDirectory() as directory:
            cost = measure_publishing(directory, name, seed_count, row_count)
            history_bytes = sum(path.stat().st_size for path in Path(directory, "data/.dagster").rglob("*"))
            write_seed = functools.partial(write_with_causalis, name, timed_row_count, directory)
            (seed_seconds,) = measure_best_seconds(write_seed, round_count=3)
        loop_seconds = seed_seconds * seed_count * row_count / timed_row_count
        yield [
            f"`{name}`",
            f"{seed_count:,}",
            f"{row_count:,}",
            *format_comparison(loop_seconds, cost.seconds),
            f"{cost.peak_megabytes:.0f}",
            f"{history_bytes / 1e6:.0f}",
        ]


def estimate_instantly(frame: pd.DataFrame) -> tuple[float, float]:
    return 0.0, 1.0


def estimate_in_50_ms(frame: pd.DataFrame) -> tuple[float, float]:
    deadline = time.process_time() + 0.05
    while time.process_time() < deadline:
        pass
    return 0.0, 1.0


def measure_study(
    estimator: Callable[..., object], dataset: str, seed_count: int, workers: int = 1, **grid: object
) -> float:
    options = {"grid": {"n": [500], **grid}, "seeds": range(max(seed_count, 2)), "workers": workers}
    return measure_seconds(lambda: study(estimator, dataset, progress=False, **options))


def measure_studies(scale_divisor: int) -> TableRows:
    yield ["`study` at 500 rows", "measured"]
    seed_count = 5000 // scale_divisor
    grid_values = [0.11, 0.23, 0.37, 0.41, 0.59]
    for name, parameter in ((CUPED, "theta_logit"), (OBS, "effect_scale")):
        best_seconds = min(measure_study(estimate_instantly, name, seed_count) for _ in range(3))
        yield [f"`{name}`, a seed", format_duration(best_seconds / seed_count)]
        grid_seconds = measure_study(estimate_instantly, name, 2, **{parameter: grid_values})
        yield [f"`{name}`, a new grid point", format_duration(grid_seconds / len(grid_values))]
    serial_seconds = measure_study(estimate_in_50_ms, CUPED, 400 // scale_divisor)
    parallel_seconds = measure_study(estimate_in_50_ms, CUPED, 400 // scale_divisor, workers=2)
    yield ["two workers against one, on 400 fits of 50 ms", f"{serial_seconds / parallel_seconds:.3g}×"]


def measure_processes(scale_divisor: int) -> TableRows:
    yield ["process", "default rows", "`generate`: a tenth, default, ten times", "`dgp generate`: the same"]
    for name in PROCESS_NAMES if scale_divisor == 1 else PROCESS_NAMES[:1]:
        default_row_count = resolve_dataset(name).row_count
        api_durations, command_durations = [], []
        for row_count in (default_row_count // 10 + 7, default_row_count, 10 * default_row_count + 7):
            (api_seconds,) = measure_best_seconds(functools.partial(generate, name, row_count), round_count=2)
            api_durations.append(format_duration(api_seconds))
            with tempfile.TemporaryDirectory() as directory:
                command_durations.append(format_duration(measure_publishing(directory, name, 1, row_count).seconds))
        yield [f"`{name}`", f"{default_row_count:,}", ", ".join(api_durations), ", ".join(command_durations)]


def measure_commands(scale_divisor: int) -> TableRows:
    seed_counts = [max(count // scale_divisor, 2) for count in (11, 110, 1100)]
    commands = {
        "`dgp generate` again": ["generate", CUPED],
        "`dgp list`": ["list"],
        "`dgp verify`": ["verify"],
        "`dgp sql`": ["sql"],
        "`dgp score`": ["score", CUPED],
        "`dgp prune`": ["prune", "--yes"],
        "`dgp --help`": ["--help"],
    }
    timings: dict[str, list[float]] = {label: [] for label in ["`dgp generate`", *commands, "`load`"]}
    for seed_count in seed_counts:
        with tempfile.TemporaryDirectory() as directory:
            timings["`dgp generate`"].append(measure_publishing(directory, CUPED, seed_count, 3000).seconds)
            for label, arguments in commands.items():
                timings[label].append(measure_command(directory, *arguments).seconds)
            timings["`load`"].append(measure_seconds(functools.partial(load, CUPED, root=f"{directory}/data")))
    yield ["on seeds of 3,000 rows", *(f"{count:,} seeds" for count in seed_counts)]
    for label, seconds in timings.items():
        yield [label, *map(format_duration, seconds)]


SECTIONS = {
    "api": measure_api,
    "dagster": measure_dagster,
    "studies": measure_studies,
    "processes": measure_processes,
    "commands": measure_commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="divide the sizes by 50, as a smoke test")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("causalis", "numpy", "pyarrow", "dagster"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    for section in options.sections or SECTIONS:
        rows = SECTIONS[section](QUICK_SCALE_DIVISOR if options.quick else 1)
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
        for cells in rows:
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
