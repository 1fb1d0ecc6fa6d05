"""Names of objects and classes, which people spell in several ways."""

import re
import unicodedata

import numpy as np
import pandas as pd

from kevbench.dtypes import TEXT_DTYPE
from kevbench.io.tables.columns import MISSING, name_key

# A sign between digits is part of a position, and one at the end of a word tells B+ from B-.
_SEPARATORS = re.compile(r"[\s_\0]+|\.$|(?<=[^\W\d])-(?=\w)")
_TRUTH_VALUES = {"true": "1", "false": "0"}
# "None" is a real class, as of a QPO.
_NO_NAME = [mark for mark in MISSING if mark != "none"]
_UNIDENTIFIED = re.compile(
    r"(unk|unas|(un|no[nt]?)(id|ident|identified|identification|class|classified|classification"
    r"|assoc|associated|association|known|label|labell?ed|determined|assigned))(sources?|objects?)?"
)
_OBJECT_COLUMN = re.compile(
    r"(.*(obj|object|src|source|target|star|main|obs|observation))?(name|id)|obj|object|source|target"
)
# Not "index", which is as often a photon index. An index of rows is known by its values.
_IDENTIFIER_COLUMN = re.compile(
    r"(?i:^$|^seq$|^unnamed|(^|[\s_.-])(id|recno|rownum|row|uid|name)$)|[a-z]I[Dd]$"
)
MAX_CATEGORIES = 50


def spelling_key(name: str) -> str:
    """Equal for `GX 339-4` and `gx339-4`, but not for `J0614+091` and `J0614-091`."""
    plain = re.sub(r"[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", name))
    # A spreadsheet drops the zeros before a number, and a gap in its column adds one after a point.
    key = re.sub(r"^0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$", r"\1\2", _SEPARATORS.sub("", plain.casefold()))
    return _TRUTH_VALUES.get(key, key)


def as_written(names: pd.Series) -> pd.Series:
    """Each name as text without padding, and NaN where it is missing."""
    if pd.api.types.is_numeric_dtype(names):
        return names.astype(TEXT_DTYPE).str.removesuffix(".0").where(names.notna())
    text = names.astype(TEXT_DTYPE).str.strip()
    return text.mask(text.str.lower().isin(_NO_NAME))


def one_spelling(names: pd.Series) -> pd.Series:
    """Each name in the commonest of its spellings, and NaN where it is missing."""
    if pd.api.types.is_numeric_dtype(names):
        return as_written(names)
    codes, distinct = pd.factorize(as_written(names))
    spellings = pd.DataFrame({"name": distinct, "count": np.bincount(codes[codes >= 0])})
    ranked = spellings.sort_values(["count", "name"], ascending=[False, True])["name"]
    usual = ranked.groupby(ranked.map(spelling_key)).transform("first")
    return usual.reindex(codes).set_axis(names.index).rename(names.name)


def means_unidentified(label: str) -> bool:
    """Whether a label only says that the class is not known, as `unid` does and `unknown AGN` does not."""
    return bool(_UNIDENTIFIED.fullmatch(spelling_key(label)))


def names_an_object(column: object) -> bool:
    """Whether rows with one value in a column of this name are of one object or observation."""
    return bool(_OBJECT_COLUMN.fullmatch(name_key(column)))


def is_identifier(column: pd.Series) -> bool:
    """Whether a column labels its rows and measures nothing, by its name or by leading zeros as in ObsIDs."""
    if names_an_object(column.name) or _IDENTIFIER_COLUMN.search(str(column.name).strip()):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    some = column.iloc[:: len(column) // 2000 + 1]
    return bool(some.astype(TEXT_DTYPE).str.strip().str.fullmatch(r"0\d{2,}").any())


def is_free_text(names: pd.Series) -> bool:
    """Whether a column of text has too many different values to be a feature of categories."""
    return bool(names.nunique() > min(MAX_CATEGORIES, max(2, names.count() / 3)))
