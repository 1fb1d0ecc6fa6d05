"""One type for text, so that tables behave alike under pandas 2 and pandas 3."""

import numpy as np
import pandas as pd

TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)
"""What pandas 3 calls "str". To pandas 2 that name means `str(cell)`, which turns a gap into "nan"."""


def with_text_dtype(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with `TEXT_DTYPE` for each column of Python strings, as pandas 3 would have read it."""
    result = table.copy(deep=False)
    for place, (_, column) in enumerate(table.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) == "string":
            result.isetitem(place, column.astype(TEXT_DTYPE))
    return result
