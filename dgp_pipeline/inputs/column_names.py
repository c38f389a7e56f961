"""The names under which the columns of a user's table are published."""

import re
import unicodedata

from dgp_pipeline.errors import InputError
from dgp_pipeline.model.declarations import RESERVED_COLUMN_NAMES

# A column with one of these names is published with the prefix `x_`. Frozen, because the name enters the version id.
PREFIXED_NAMES = RESERVED_COLUMN_NAMES | {
    *("cate", "d", "g0", "g1", "m", "user_id", "y", "y0", "y1", "y_pre"),
    *("luck", "of_rows", "own", "potential", "real", "row", "table"),
}


def normalize_name(label: object) -> str:
    """Return `label` in lower case, with one underscore between its runs of letters and digits."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    return re.sub(r"[\W_]+", "_", text).strip("_")


def build_published_name(label: object) -> str:
    """Return the normalised label, with the prefix `x_` if it is reserved or starts with a digit."""
    name = normalize_name(label)
    if not name:
        raise InputError(f"a column name must contain a letter or a digit; got {label!r}")
    if name in PREFIXED_NAMES or name[0].isdigit():
        return f"x_{name}"
    return name
