"""The Dagster UI in headless Chromium. Set SCREENSHOTS to a directory to save an image of each page."""

import contextlib
import os
import re
import shutil
import signal
import sys
import uuid
from pathlib import Path

import pytest
from helpers import (
    CUPED,
    DGP_COMMAND,
    OBS,
    REPOSITORY_ROOT,
    SIGNALLED_GENERATE_SCRIPT,
    assert_refused,
    find_free_port,
    is_listening,
    query_graphql,
    replace_in_file,
    run_command,
    run_dgp,
    start_background_process,
    wait_until,
)
from servers import use_postgres

from dgp_pipeline import load

# The UI requests news from GitHub, so the browser may resolve only the loopback address.
OFFLINE_ARGUMENTS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
LOG_PATH = Path("ui.log")
PAGE_TIMEOUT_MILLISECONDS = 90_000
# The `dgp` command, with an exception planted in seed 1.
FAULTY_DGP_SCRIPT = """
from dgp_pipeline.cli.main import main
from dgp_pipeline.pipeline import parts
make_valid_part = parts.make_part
parts.make_part = lambda dataset, seed, index: 1 / 0 if seed == 1 else make_valid_part(dataset, seed, index)
main()
"""


@contextlib.contextmanager
def open_ui(*options):
    """Start `dgp ui`, and yield a browser page and the server's port."""
    from playwright.sync_api import expect, sync_playwright

    port = find_free_port()
    with (
        LOG_PATH.open("w") as log_file,
        start_background_process(*DGP_COMMAND, "ui", "--port", port, *options, stderr=log_file),
        sync_playwright() as playwright,
    ):
        wait_until(lambda: is_listening(port), 240)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_ARGUMENTS)
        page = browser.new_page(viewport={"width": 1700, "height": 950}, base_url=f"http://127.0.0.1:{port}")
        expect.set_options(timeout=PAGE_TIMEOUT_MILLISECONDS)
        page.set_default_timeout(PAGE_TIMEOUT_MILLISECONDS)
        yield page, port


def wait_for_text(page, text, **options):
    page.get_by_text(text, **options).first.wait_for()


def assert_nothing_unsynced(page):
    from playwright.sync_api import expect

    expect(page.get_by_text("Unsynced")).to_have_count(0)


def save_screenshot(page, name):
    if directory := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=f"{directory}/{name}.png")


def fetch_asset_node(port, dataset_name, table, fields):
    selector = f'assetNodeOrError(assetKey: {{path: ["{dataset_name}", "{table}"]}})'
    return query_graphql(port, f"{{ {selector} {{ ... on AssetNode {{ {fields} }} }} }}")["assetNodeOrError"]


def fetch_partition_counts(port, dataset_name):
    fields = "partitionStats { materialized: numMaterialized failed: numFailed total: numPartitions }"
    return fetch_asset_node(port, dataset_name, "observed", fields)["partitionStats"]


def check_graph_layout(page, graph_url):
    page.goto("/asset-groups")  # the address in the README
    wait_for_text(page, OBS)
    page.goto(graph_url)
    asset_names = ["raw_confounders", "derived_features", "outcomes", "observed", "scorecard"]
    left_edges = [page.get_by_text(name, exact=True).first.bounding_box()["x"] for name in asset_names]
    assert left_edges == sorted(set(left_edges))


def materialize_seed_1(page, port):
    page.goto(f"/locations/dgp_pipeline.definitions/jobs/generate_{CUPED}")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition or create one").click()
    page.get_by_role("menuitem").filter(has_text="1").click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch 1 run").click()
    runs_query = "{ runsOrError { ... on Runs { results { id } } } }"
    (run,) = wait_until(lambda: query_graphql(port, runs_query)["runsOrError"]["results"])
    page.goto(f"/runs/{run['id']}")
    wait_for_text(page, "Finished execution of run")  # The page is not reloaded, so this requires a live log.


def check_table_pages(page):
    page.goto(f"/assets/{CUPED}/y_pre?view=checks&checkDetail=control_correlation")
    wait_for_text(page, re.compile(r"Seeds 1 passed\. Seed 1: correlation .* expected 0\.65 ±"))
    save_screenshot(page, "checks")
    page.goto(f"/assets/{CUPED}/y_pre?view=partitions&partition=1")
    wait_for_text(page, "check control_correlation")
    save_screenshot(page, "partition")
    page.goto(f"/assets/{CUPED}/derived_features")
    wait_for_text(page, "raw_confounders.region")  # in the column lineage table


def check_report_pages(page):
    page.goto(f"/assets/{CUPED}/data_card")
    wait_for_text(page, "True effects", exact=True)
    save_screenshot(page, "card")
    for asset_name, row_text in (("data_card", "causal graph and plots"), ("scorecard", "Show Markdown")):
        page.goto(f"/assets/{CUPED}/{asset_name}")
        page.get_by_role("row").filter(has_text=row_text).get_by_text("[Show Markdown]").click()
        image = page.get_by_role("dialog").get_by_role("img", name=re.compile("graph|truth"))
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth > 500)")
        save_screenshot(page, asset_name)


def check_parameter_change_marks_assets_unsynced(page, port, graph_url):
    page.goto(f"/assets/{CUPED}/calibration")
    wait_for_text(page, "sigma_noise", exact=True)
    assert_nothing_unsynced(page)

    replace_in_file(Path("dgp.toml"), "rows = 2000", "rows = 2000\nparameters = { theta_logit = 0.5 }")
    page.goto(graph_url)
    save_screenshot(page, "graph")
    page.get_by_role("button", name="Reload definitions").click()
    wait_until(
        lambda: "STALE" in str(fetch_asset_node(port, CUPED, "oracle", 'staleStatus(partition: "1")')), interval=1
    )
    page.goto(f"/assets/{CUPED}/calibration")
    wait_for_text(page, "Unsynced")


@pytest.mark.browser
def test_ui_materializes_and_displays_a_seed_of_an_empty_store(small_store_path, tmp_path):
    # `dgp ui` must ignore both files. A clone of the repository has the first.
    shutil.copy(REPOSITORY_ROOT / "dagster.yaml", ".")
    Path(".env").write_text(f"DGP_ROOT={tmp_path}/other_root")
    with open_ui("--root", small_store_path) as (page, port):
        assert_refused(run_dgp("ui", "--port", port), "choose another with --port")
        graph_url = re.search(r"The graph: (\S+)", LOG_PATH.read_text())[1]
        check_graph_layout(page, graph_url)

        materialize_seed_1(page, port)
        (version_directory,) = small_store_path.glob(f"{CUPED}/v*")
        assert set(load(CUPED, version=version_directory.name).seed) == {1}
        assert not Path("other_root").exists()

        check_table_pages(page)
        check_report_pages(page)
        check_parameter_change_marks_assets_unsynced(page, port, graph_url)
    assert "dagster.yaml" not in LOG_PATH.read_text()
    assert " - INFO - " not in LOG_PATH.read_text()


@pytest.mark.browser
def test_ui_displays_the_failed_seed_of_a_user_process():
    shutil.copy(REPOSITORY_ROOT / "tests/mine.py", ".")
    disabled_datasets = "".join(f"[datasets.{name}]\nenabled = false\n" for name in (CUPED, OBS))
    Path("dgp.toml").write_text(f'{disabled_datasets}[datasets.mine]\nprocess = "mine:Mine"\nseeds = "0-2"')
    assert run_command(sys.executable, "-c", FAULTY_DGP_SCRIPT, "generate").exit_code == 1
    with open_ui() as (page, port):
        assert fetch_partition_counts(port, "mine") == {"materialized": 2, "failed": 1, "total": 3}
        page.goto("/assets/mine/observed?view=partitions&partition=1")
        page.get_by_text("View logs").click()
        wait_for_text(page, re.compile("seed 1 could not be made.*division by zero", re.IGNORECASE))
        page.goto("/assets/mine/observed?view=events")
        wait_for_text(page, re.compile("Seed 1 is not published.*division by zero"))
        save_screenshot(page, "failed")
        page.goto("/assets/mine/data_card")
        wait_for_text(page, "True effects", exact=True)
        page.goto("/assets/mine/observed?view=partitions&partition=2")
        wait_for_text(page, "check schema")
        assert_nothing_unsynced(page)


@pytest.mark.postgres
def test_ui_displays_all_seeds_after_a_killed_run_on_s3_and_postgres(s3, postgres_url, small_store_path, monkeypatch):
    use_postgres(postgres_url, monkeypatch)
    monkeypatch.setenv("DGP_ROOT", f"s3://bench/{uuid.uuid4().hex}")
    arguments = ["write_bytes", "observed/seed=2", signal.SIGKILL.value]
    assert run_command(sys.executable, "-c", SIGNALLED_GENERATE_SCRIPT, *arguments).exit_code != 0
    assert run_command(*DGP_COMMAND, "generate", CUPED).exit_code == 0
    with open_ui() as (page, port):
        assert fetch_partition_counts(port, CUPED) == {"materialized": 3, "failed": 0, "total": 3}
        page.goto(f"/assets/{CUPED}/treatment?view=partitions&partition=0")
        wait_for_text(page, re.compile(r"expected 0\.5 ±"))
        page.goto(f"/assets/{CUPED}/data_card")
        wait_for_text(page, "True effects", exact=True)
