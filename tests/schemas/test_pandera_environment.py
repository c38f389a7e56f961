"""Schema validation ignores pandera's environment variables."""

import pytest
from helpers import run_python

VALIDATE_INVALID_TABLE_SCRIPT = """
import pyarrow as pa
from dgp_pipeline.processes import get_built_in_datasets
from dgp_pipeline.schemas.validation import find_schema_violations
columns = get_built_in_datasets()["cuped_binary_26"].population.tables["treatment"]
print(find_schema_violations(columns, pa.table({"user_id": [1], "d": pa.array([7], "int32")})))
"""


@pytest.mark.parametrize("env", [{"PANDERA_VALIDATION_ENABLED": "False"}, {"PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY"}])
def test_environment_cannot_disable_validation(env):
    assert "d: finite and 0 to 1" in run_python(VALIDATE_INVALID_TABLE_SCRIPT, env=env)
