import shutil

import pytest
from helpers import CUPED, OBS, REPOSITORY_ROOT, assert_refused, run_dgp
from hypothesis import given
from hypothesis import strategies as st

from dgp_pipeline.config import read_config
from dgp_pipeline.model.seeds import MAX_SEED, format_seeds, parse_seeds


def test_example_file_is_parsed(tmp_path):
    shutil.copy(REPOSITORY_ROOT / "examples/dgp.toml", tmp_path)
    config = read_config()
    assert config.enabled_dataset_names == [CUPED, OBS, "big_effect", "cuped_no_effect"]
    added = config.get_dataset("big_effect")
    assert (added.row_count, added.params.effect_scale) == (50_000, 2)
    assert (added.seeds, added.fresh_seed_count) == ((1, 2, 3), 2)
    assert config.get_dataset("cuped_no_effect").params.theta_logit == 0


def test_windows_line_endings_and_byte_order_mark_are_accepted(tmp_path):
    path = tmp_path / "dgp.toml"
    shutil.copy(REPOSITORY_ROOT / "examples/dgp.toml", path)
    config = read_config()
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_config() == config


def test_root_precedence_is_argument_then_environment_then_file(tmp_path, monkeypatch):
    assert read_config().root == str(tmp_path / "data")
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/my.toml").write_text('root = "from file"')
    monkeypatch.setenv("DGP_CONFIG", "conf/my.toml")
    assert read_config().root == str(tmp_path / "conf/from file")
    monkeypatch.setenv("DGP_ROOT", "s3://bucket/prefix/")
    assert read_config().root == "s3://bucket/prefix"
    assert read_config("given").root == str(tmp_path / "given")


def test_disabled_dataset_is_available_by_name(tmp_path):
    (tmp_path / "dgp.toml").write_text(f"[datasets.{OBS}]\nenabled = false\nrows = 5")
    assert (read_config().enabled_dataset_names, read_config().get_dataset(OBS).row_count) == ([CUPED], 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Root = "x"', "unknown key 'Root'; did you mean 'root'"),
        ("root = 3", "root must be a quoted string"),
        ("delta = 1", "delta must be true or false"),
        ("[datasets]\nmine = 3", "mine must be a table"),
        pytest.param("a = " + "[" * 2000 + "]" * 2000, "nested too deeply", id="nested"),
        ("root = data", "line 1"),
        ('cron = "61 * * * *"', "cron must be"),
        ('cron = "nightly"', "cron must be"),
        ('timezone = "Mars"', "timezone must be"),
        ("[datasets.mine]", "needs a process"),
        ('[datasets."../up"]\nprocess = "obs_hte_26_rich"', "a dataset name must be"),
        (f"[datasets.{OBS}]\nseed = [1]", "did you mean 'seeds'"),
        (f"[datasets.{OBS}]\nseeds = 100", "seeds must be"),
        (f"[datasets.{OBS}]\nseeds = [1.5]", "seed must be"),
        (f"[datasets.{OBS}]\nrows = true", "number of rows"),
        (f"[datasets.{OBS}]\nfresh_seeds = -1", "fresh_seeds must be"),
        (f"[datasets.{OBS}.parameters]\ngamma_shape = nan", f"[datasets.{OBS}]: gamma_shape must be"),
    ],
)
def test_invalid_config_is_reported_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "dgp.toml").write_text(text)
    assert_refused(run_dgp("generate"), "dgp.toml", message)
    assert not (tmp_path / "data").exists()


@given(st.sets(st.integers(0, 30) | st.integers(0, MAX_SEED), min_size=1))
def test_formatted_seeds_parse_to_the_same_seeds(seeds):
    assert parse_seeds(format_seeds(seeds)) == tuple(sorted(seeds))
