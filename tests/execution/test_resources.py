"""The limits on cores and memory that the environment imposes."""

import pytest
from helpers import OBS, run_python

from dgp_pipeline import generate
from dgp_pipeline.execution import resources


def test_thread_count_follows_joblib_cpu_count():
    code = "from dgp_pipeline.execution.resources import get_thread_count; print(get_thread_count())"
    assert run_python(code, env={"LOKY_MAX_CPU_COUNT": "1"}) == "1"


@pytest.mark.parametrize("path_index", [0, 1], ids=["cgroup_v2", "cgroup_v1"])
def test_generate_respects_container_memory_limit(tmp_path, monkeypatch, path_index):
    limit_paths = [tmp_path / path.name for path in resources.MEMORY_LIMIT_PATHS]
    limit_paths[path_index].write_text("100000000\n")
    monkeypatch.setattr(resources, "MEMORY_LIMIT_PATHS", limit_paths)
    with pytest.raises(ValueError, match="GB of memory"):
        generate(OBS, n=2_000_000)
