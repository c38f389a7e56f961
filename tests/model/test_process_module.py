"""A user-defined process that dgp.toml loads from a module, and the errors reported for mistakes in it."""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import CUPED, OBS, REPOSITORY_ROOT, assert_refused, get_latest_directory, replace_in_file, run_dgp

from dgp_pipeline import evaluate, generate, load, true_effects

CONFIG = f"""
[datasets.{CUPED}]
enabled = false

[datasets.{OBS}]
enabled = false

[datasets.custom]
process = "my_module:Mine"
seeds = "0-1"
"""


@contextlib.contextmanager
def create_project(directory):
    """Write dgp.toml and the process's module, yield the module's path, and unload the module afterwards."""
    (directory / "dgp.toml").write_text(CONFIG)
    try:
        yield Path(shutil.copy(REPOSITORY_ROOT / "tests/mine.py", directory / "my_module.py"))
    finally:
        sys.modules.pop("my_module", None)


@pytest.fixture
def module_path(tmp_path):
    with create_project(tmp_path) as path:
        yield path


@pytest.fixture(scope="class")
def generated_project(tmp_path_factory):
    """The directory of a project in which `dgp generate` has run, and the command's summary of the dataset."""
    directory = tmp_path_factory.mktemp("project")
    with create_project(directory):
        with contextlib.chdir(directory):
            result = run_dgp("generate", "--json")
        assert result.exit_code == 0, result.stderr
        yield directory, result.json[0]


class TestGeneratedDataset:
    @pytest.fixture(autouse=True)
    def version_directory(self, generated_project, monkeypatch):
        directory, _ = generated_project
        monkeypatch.chdir(directory)
        return get_latest_directory(directory / "data", "custom")

    def test_summary_has_the_true_effects(self, generated_project):
        _, summary = generated_project
        assert summary["true_effects"] == pytest.approx({"ate": 2, "att": 2})

    def test_load_returns_the_observed_columns(self):
        assert list(load("custom")) == ["user_id", "y", "d", "x", "seed"]

    def test_certificate_is_published(self, version_directory):
        checks = json.loads((version_directory / "_certificate.json").read_text())["checks"]
        assert {"estimand_ate", "ignorability", "conditional_means", "own_unit"} <= {check["name"] for check in checks}
        assert "## Certificate" in (version_directory / "data_card.md").read_text()

    def test_datasets_command_shows_the_docstring(self):
        assert "A linear outcome" in run_dgp("datasets").stdout

    def test_repair_restores_the_certificate_without_storing_the_module_name(self, version_directory):
        (version_directory / "_certificate.json").unlink()
        assert run_dgp("verify").exit_code == 1
        assert run_dgp("verify", "--repair").exit_code == 0
        assert run_dgp("verify").exit_code == 0
        assert not [path for path in version_directory.rglob("*.json") if "my_module" in path.read_text()]


def test_module_is_imported_only_when_its_dataset_is_requested(module_path):
    module_path.write_text("raise RuntimeError('imported')")
    assert len(generate(CUPED, 5)) == 5
    assert run_dgp("list").exit_code == 0
    assert_refused(run_dgp("generate"), "cannot import my_module", "RuntimeError: imported")


def test_process_that_fails_certification_is_neither_published_nor_usable(module_path):
    replace_in_file(module_path, "self.g0 + 2", "self.g0 + 7")
    result = run_dgp("generate")
    assert result.exit_code == 1
    (message,) = result.stderr.splitlines()
    assert "look at Mine.y1, Mine.y0, Mine.g0, Mine.g1" in message
    assert not Path("data").exists()
    for use_dataset in (generate, true_effects, lambda name: evaluate(lambda frame: (0, 1), name)):
        with pytest.raises(ValueError, match="fails its certificate"):
            use_dataset("custom")


NAME_LINE = 'name = "mine"'
# Each case has the text to replace in tests/mine.py, its replacement, and part of the expected message.
MISTAKES = {
    "missing_column": ("def y1(", "def treated(", "Mine must declare the column y1"),
    "wrong_role": (
        'Role.ORACLE, "real", "E[y0',
        'Role.CONFOUNDER, "real", "E[y0',
        "Mine.g0 must have Role.ORACLE; got Role.CONFOUNDER",
    ),
    "reserved_name": ("def noise(", "def source(", "Mine.source: Model reserves the name 'source'"),
    "misspelled_name": (
        "0.8 * self.x",
        "0.8 * self.noize",
        "Mine.d: AttributeError: there is no column or shared value 'noize'; did you mean 'noise'?",
    ),
    "dependency_cycle": ("self.y0 + 2", "self.y + 2", "depends on itself: y → y1 → y"),
    "fractional_count": (
        '"real", "Engagement',
        '"count", "Engagement',
        "Mine.x: a column of kind 'count' must have integer values",
    ),
    "unknown_kind": ('"real", "Engagement', '"float", "Engagement', "unknown column kind 'float'"),
    "missing_return": (
        "return self.g0 + 2",
        "self.g0 + 2",
        "Mine.g1: the equation must return numbers or a distribution; got None",
    ),
    "treatment_without_distribution": (
        "Bernoulli(sigmoid(0.8 * self.x))",
        "self.x > 0",
        "d must return a Bernoulli distribution",
    ),
    "wrong_shape": ("self.y0 + 2", "self.y0[1:]", "Mine.y1: the equation returned shape"),
    "arithmetic_on_distribution": (
        "self.y0 + 2",
        "self.y0 + Normal()",
        "Mine.y1: a distribution is not a number; draw from it first",
    ),
    "array_as_condition": (
        "self.y0 + 2",
        "1 if self.x > 0 else 0",
        "Mine.y1: a column is an array, so it cannot be the condition of an `if`; use np.where",
    ),
    "in_place_update": (
        "return self.y0 + 2",
        "y = self.y0; y += 2; return y",
        "Mine.y1: the equation modifies a read-only column or shared value",
    ),
    "design_class": (NAME_LINE, f"{NAME_LINE}; design = type(Model.design)", "Mine.design must be an instance"),
    "calibrate_instance_method": (
        NAME_LINE,
        f"{NAME_LINE}; calibrate = lambda cls, population: {{}}",
        "Mine.calibrate must be a @classmethod",
    ),
    "calibrate_returns_numbers": (
        NAME_LINE,
        f"{NAME_LINE}; calibrate = classmethod(lambda cls, population: dict(a=1))",
        "Mine.calibrate must return an Estimate",
    ),
    "missing_name": (NAME_LINE, "", "Mine.name must be"),
    "missing_base_class": ("class Mine(Model)", "class Mine", "a subclass of Model"),
    "missing_class": ("class Mine(", "class Other(", "unknown name in my_module: 'Mine'; expected one of: "),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistake_is_reported_in_one_line(module_path, mistake):
    original_text, replacement, expected_fragment = MISTAKES[mistake]
    replace_in_file(module_path, original_text, replacement)
    result = run_dgp("generate")
    assert result.exit_code in (1, 2)
    (message,) = result.stderr.splitlines()
    assert expected_fragment in message
