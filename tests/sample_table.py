"""A small table of users with each supported column type, for the tests of semi_synthetic."""

import numpy as np
import pandas as pd

ROW_COUNT = 400

_rng = np.random.default_rng(26)
USERS = pd.DataFrame(
    {
        "Spend (EUR)": _rng.lognormal(3, 1, ROW_COUNT) * (_rng.random(ROW_COUNT) < 0.7),
        "age": np.where(_rng.random(ROW_COUNT) < 0.1, np.nan, _rng.integers(18, 80, ROW_COUNT)),
        "plan": _rng.choice(["free", "Plus", "pro", None], ROW_COUNT),
        "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(0, 900, ROW_COUNT), "D"),
        "churned": _rng.random(ROW_COUNT) < 0.2,
    }
)
