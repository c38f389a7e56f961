"""The axes of a study's grid."""

import pytest

from dgp_pipeline import study
from dgp_pipeline.errors import InputError
from dgp_pipeline.scoring.fits_table import add_inference_columns
from dgp_pipeline.scoring.grid import list_axes


def test_no_axis_can_have_the_name_of_a_result_column():
    result = study(lambda frame: (0.0, 1.0), "cuped_binary_26", {"n": [100]}, range(3))
    for name in {*add_inference_columns(result.fits), *result.summary} - {"n"}:
        with pytest.raises(InputError, match=f"parameter {name} has the name of a result column"):
            list_axes([{name: 1}])
