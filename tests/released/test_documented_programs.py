"""The code blocks of the released docs still run. Never edit the stored copies."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.docs

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "released"
CODE_BLOCK = re.compile(r'```(sh|python|toml)(?: title="(.+?)")?\n(.*?)```', re.DOTALL)


def run_code(language, code):
    command = [sys.executable, "-c"] if language == "python" else ["bash", "-euc"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    result = subprocess.run([*command, code], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{code}\n{result.stderr}"
    return result.stdout


def run_page(path):
    """Write each titled block to that file name, and run the others. Installation and Dask have their own tests."""
    blocks = CODE_BLOCK.findall(path.read_text("utf-8"))
    assert blocks
    for language, file_name, code in blocks:
        if file_name:
            Path(file_name).write_text(code, "utf-8")
        elif language != "toml" and not re.search("pip install|dask scheduler", code):
            run_code(language, code)


@pytest.mark.parametrize("path", sorted((DATA_DIRECTORY / "docs_0_2_0").iterdir()), ids=lambda path: path.stem)
def test_programs_of_0_2_0_run(path):
    run_page(path)


def test_programs_of_0_1_0_run():
    run_code("sh", "dgp generate")
    for page in ("readme", "consumers", "scoring", "operations"):
        run_page(DATA_DIRECTORY / "docs_0_1_0" / f"{page}.txt")


def test_process_of_0_1_0_runs_after_its_upgrade_step():
    module = CODE_BLOCK.search((DATA_DIRECTORY / "docs_0_1_0" / "adding-a-process.txt").read_text("utf-8"))[3]
    Path("toy.py").write_text(re.sub(r"dgp_pipeline\.core\.\w+", "dgp_pipeline.authoring", module), "utf-8")
    Path("dgp.toml").write_text('[datasets.toy_linear]\nprocess = "toy:ToyLinear"')
    (summary,) = json.loads(run_code("sh", "dgp generate toy_linear --set effect=1 --json"))
    assert summary["true_ate"] == pytest.approx(1)
