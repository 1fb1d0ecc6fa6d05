"""Text behaves alike under pandas 2 and pandas 3. `make test-lowest` runs this under pandas 2."""

import re

import pandas as pd
import pytest
from conftest import ROOT

from kevbench.dtypes import TEXT_DTYPE, with_text_dtype
from kevbench.io.tables.files import read_table, write_table
from kevbench.io.tables.names import as_written


def test_only_columns_of_strings_become_text_and_the_given_table_is_untouched():
    given = pd.DataFrame({"name": ["a", None], "mixed": ["a", 1], "vector": [[1], [2]]}, dtype=object)
    result = with_text_dtype(given)
    assert list(result.dtypes) == [TEXT_DTYPE, object, object]
    assert list(result["name"].isna()) == [False, True]
    assert list(given.dtypes) == [object] * 3


@pytest.mark.parametrize("suffix", [".csv", ".fits", ".parquet"])
def test_a_gap_in_a_file_never_becomes_a_name(suffix, tmp_path):
    table = pd.DataFrame({"flux": [1.0, 2.0, 3.0], "qpo": pd.Series(["None", None, "B"], dtype=object)})
    write_table(table, tmp_path / f"table{suffix}")
    column = read_table(tmp_path / f"table{suffix}")["qpo"]
    assert column.dtype == TEXT_DTYPE
    assert list(as_written(column).fillna("gap")) == ["None", "gap", "B"]


@pytest.mark.parametrize("identifier", [2**62 + 2, 2**70 + 1])
def test_a_long_identifier_beside_a_gap_keeps_its_digits(identifier, tmp_path):
    write_table(pd.DataFrame({"id": [identifier, None]}, dtype=object), tmp_path / "table.fits")
    assert str(read_table(tmp_path / "table.fits")["id"].iloc[0]) == str(identifier)


def test_no_module_asks_for_the_dtype_that_pandas_2_takes_for_another():
    asks = re.compile(r'(astype\((\{[^}]*: )?|dtype=)"str"')
    assert [path.name for path in (ROOT / "src").rglob("*.py") if asks.search(path.read_text())] == []
