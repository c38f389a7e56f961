"""The options and exit statuses of `dgp`. A subcommand's module is imported only when it runs, so `--help` is fast."""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import click

from dgp_pipeline.cli.logging_setup import add_logging_options, isolate_logging
from dgp_pipeline.errors import InputError, RunError, format_error

logger = logging.getLogger(__name__)

EXIT_FAILURE = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

root_option = click.option(
    "--root",
    metavar="PATH_OR_URL",
    help="The store: a directory or s3://bucket/prefix. Default: $DGP_ROOT, then dgp.toml, then ./data.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
estimand_option = click.option(
    "--estimand",
    "estimands",
    metavar="NAME",
    multiple=True,
    help="An estimand that dgp datasets lists, or all. Default: the dataset's first.",
)
level_option = click.option(
    "--level", default=0.95, show_default=True, help="The confidence level of intervals and tests."
)
require_option = click.option(
    "--require",
    "rules",
    metavar="RULE",
    multiple=True,
    help="A threshold such as 'coverage>=0.93'. The exit status is 0 only if every rule passes.",
)
datasets_argument = click.argument("names", nargs=-1, metavar="[DATASET]...")


@click.group("dgp", context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="dgp-pipeline")
def command_group() -> None:
    """Causal-inference benchmark data with known, verified effects.

    Exit status: 0 on success, 1 if a check, a verification or the run failed, 2 on invalid usage.
    """


def _run_subcommand(options: dict[str, object]) -> int:
    """Call `run_<name>` in the module `cli/<name>.py` of the current subcommand, and return its exit status."""
    name = click.get_current_context().command.name
    module = importlib.import_module(f"dgp_pipeline.cli.{name}")
    run: Callable[..., int] = getattr(module, f"run_{name}")
    return run(**options)


@command_group.command("generate")
@datasets_argument
@click.option("--seeds", metavar="0-9,42", help="The seeds to generate. Default: the dataset's configured seeds.")
@click.option("--rows", metavar="N", help="The number of rows in each seed. Creates a trial version.")
@click.option(
    "--set", "settings", metavar="NAME=VALUE", multiple=True, help="Override a parameter. Creates a trial version."
)
@click.option("--fresh", is_flag=True, help="Add fresh_seeds (see dgp.toml) random seeds, as the schedule does.")
@click.option("--scheduler", metavar="ADDRESS", help="Compute on the Dask cluster at this address.")
@root_option
@json_option
def run_generate(**options: object) -> int:
    """Generate, check and publish the seeds that are missing from the store.

    A DATASET is a name from dgp datasets. Default: cuped_binary_26, obs_hte_26_rich and those in dgp.toml.
    """
    return _run_subcommand(options)


@command_group.command("datasets")
@json_option
def run_datasets(**options: object) -> int:
    """List the available datasets, with their designs, estimands and descriptions."""
    return _run_subcommand(options)


@command_group.command("ui")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="The port to serve on.")
@root_option
def run_ui(**options: object) -> int:
    """Serve the Dagster UI on 127.0.0.1, and run the schedules."""
    return _run_subcommand(options)


@command_group.command("list")
@datasets_argument
@root_option
@json_option
def run_list(**options: object) -> int:
    """Show the store's versions and releases, with their dates, parameters, seeds and sizes."""
    return _run_subcommand(options)


@command_group.command("release")
@click.argument("name", metavar="DATASET")
@click.argument("version")
@root_option
@json_option
def run_release(**options: object) -> int:
    """Promote a trial, or roll back to an earlier release. It stays the latest until a new version is generated."""
    return _run_subcommand(options)


@command_group.command("verify")
@datasets_argument
@click.option(
    "--repair", is_flag=True, help="Regenerate corrupt or missing files. Files that dgp did not write are kept."
)
@root_option
@json_option
def run_verify(**options: object) -> int:
    """Verify every file's SHA-256 against its manifest."""
    return _run_subcommand(options)


@command_group.command("prune")
@datasets_argument
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Also delete releases, except the newest N.")
@click.option("--older-than", metavar="AGE", help="Also delete releases older than AGE: 12h, 30d, 8w or a date.")
@click.option("--yes", "-y", is_flag=True, help="Delete without confirmation.")
@click.option("--dry-run", is_flag=True, help="Only show what would be deleted.")
@root_option
@json_option
def run_prune(**options: object) -> int:
    """Delete trial versions, after confirmation.

    It always keeps the latest release, the configured version, versions being written, and files dgp did not write.
    """
    return _run_subcommand(options)


@command_group.command("sql")
@datasets_argument
@click.option(
    "--dialect",
    type=click.Choice(["duckdb", "spark"], False),
    default="duckdb",
    help="The SQL dialect: duckdb or spark.",
)
@click.option("--prefix", help="The prefix of each view's name. Default: <dataset>_.")
@click.option("--version", default="latest", show_default=True, help="Pin the views to a version from dgp list.")
@root_option
@json_option
def run_sql(**options: object) -> int:
    """Print SQL that defines a view for each table. A view reads the release that is latest at query time."""
    return _run_subcommand(options)


@command_group.command("score")
@click.argument("name", metavar="DATASET")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@estimand_option
@click.option(
    "--truth",
    type=click.Choice(["population", "sample"], False),
    default="population",
    help="Score against the population's effect, or each seed's sample effect.",
)
@level_option
@click.option("--seeds", metavar="0-9,42", help="The seeds to score. Default: all that are published.")
@click.option(
    "--top-share", default=0.2, show_default=True, help="The share of top-ranked rows that regret is computed on."
)
@require_option
@click.option("--version", help="The version that the results were computed from. Required after several releases.")
@root_option
@json_option
def run_score(**options: object) -> int:
    """Score results against the truth.

    FILE is CSV, Excel or Parquet, or a directory of such files. Its columns are seed and any of estimate, std_error,
    ci_lower, ci_upper, p_value and df; or seed, user_id and cate. Without FILE, the reference estimators are scored.
    """
    return _run_subcommand(options)


@command_group.command("study")
@click.argument("estimator", metavar="FILE.py:FUNCTION")
@datasets_argument
@click.option("--scenarios", is_flag=True, help="Add each dataset's scenarios.")
@click.option("--grid", metavar="NAME=1,2", multiple=True, help="Values of n or of a parameter.")
@click.option("--seeds", metavar="0-199", default="0-199", show_default=True, help="The seeds to fit.")
@estimand_option
@level_option
@click.option(
    "--cache", type=click.Path(path_type=Path), metavar="DIRECTORY", help="Save finished fits here, and reuse them."
)
@click.option(
    "--workers", type=click.IntRange(1, 1024), default=1, show_default=True, help="The number of worker processes."
)
@click.option("--report", type=click.Path(path_type=Path), metavar="FILE.html", help="Write an HTML report.")
@require_option
@json_option
def run_study(**options: object) -> int:
    """Score an estimator over many seeds. The data is generated in memory, and is not stored.

    FUNCTION takes a DataFrame and returns (estimate, std_error), or is a dict of such functions. A DATASET is a name
    from dgp datasets, or FILE.py:CLASS. Default: the configured datasets.
    """
    return _run_subcommand(options)


for _command in (command_group, *command_group.commands.values()):
    add_logging_options(_command)


def _exit_with_error(message: str, exit_status: int) -> NoReturn:
    logger.debug("The command failed", exc_info=True)  # the traceback for --debug
    for line in message.splitlines():
        click.echo(f"dgp: {line}", err=True)
    sys.exit(exit_status)


def _configure_interpreter() -> None:
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):  # results are UTF-8 in every locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(50_000)  # imports and Dagster's events allocate many objects and little cyclic garbage
    atexit.register(gc.freeze)  # skips the collection at exit, which takes most of a second


@isolate_logging()
def main() -> NoReturn:
    _configure_interpreter()
    try:
        sys.exit(command_group.main(prog_name="dgp", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(EXIT_USAGE)
    except click.ClickException as error:
        _exit_with_error(" ".join(error.format_message().split()), EXIT_USAGE)
    except InputError as error:
        _exit_with_error(" ".join(str(error).splitlines()), EXIT_USAGE)
    except RunError as error:
        _exit_with_error(str(error), EXIT_FAILURE)
    except OSError as error:
        _exit_with_error(format_error(error), EXIT_FAILURE)
    except click.Abort:
        _exit_with_error("interrupted", EXIT_INTERRUPTED)
