"""The layout of a store: the names of its files and directories."""

# In a dataset's directory.
RELEASES_DIRECTORY = "_releases"
LEDGERS_DIRECTORY = "_versions"
STAGING_DIRECTORY = "_staging"
DELTA_DIRECTORY = "delta"
LOCK_FILE = "_lock"

# In a version's directory. The functions below return paths relative to it.
MANIFESTS_DIRECTORY = "_manifests"
FAILURES_DIRECTORY = "_failures"
METADATA_FILE = "_version.json"
CERTIFICATE_FILE = "_certificate.json"
DATA_PACKAGE_FILE = "datapackage.json"
CARD_FILE = "data_card.md"
CARD_PLOTS_FILE = "data_card.png"
SCORECARD_FILE = "scorecard.parquet"
SCORECARD_ESTIMATES_FILE = "scorecard_estimates.parquet"
REPORT_FILES = (CARD_FILE, CARD_PLOTS_FILE, SCORECARD_FILE, SCORECARD_ESTIMATES_FILE)

TABLE_NAME_PATTERN = "[a-z_]+"
_SEED_PATTERN = "seed=(?P<seed>0|[1-9][0-9]*)"
SEED_FILE_PATTERN = rf"{_SEED_PATTERN}\.json"
PART_PATH_PATTERN = rf"{TABLE_NAME_PATTERN}/{_SEED_PATTERN}/part-[0-9]{{5}}\.parquet"


def get_part_path(table: str, seed: int, part_index: int) -> str:
    return f"{table}/seed={seed}/part-{part_index:05d}.parquet"


def get_manifest_path(seed: int) -> str:
    return f"{MANIFESTS_DIRECTORY}/seed={seed}.json"


def get_failure_path(seed: int) -> str:
    return f"{FAILURES_DIRECTORY}/seed={seed}.json"


def get_hash_path(report_name: str) -> str:
    """Return the path of the file that holds a report's SHA-256."""
    return f"_hashes/{report_name}.sha256"
