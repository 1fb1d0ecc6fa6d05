"""Names of objects and classes, which people spell in several ways."""

import re
import unicodedata

import pandas as pd

from kevbench.io.columns import MISSING

# A sign between digits is part of a position, and one at the end of a word tells B+ from B-.
_SEPARATORS = re.compile(r"[\s_]+|(?<=[^\W\d])-(?=\w)")


def spelling_key(name: str) -> str:
    """Equal for `GX 339-4` and `gx339-4`, but not for `J0614+091` and `J0614-091`."""
    plain = re.sub(r"[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", name))
    return _SEPARATORS.sub("", plain.casefold())


def one_spelling(names: pd.Series) -> pd.Series:
    """Each name in the commonest of its spellings, and NaN where it is missing."""
    codes, distinct = pd.factorize(names.astype("str").str.strip())
    spellings = pd.DataFrame({"name": distinct, "count": pd.Series(codes[codes >= 0]).value_counts()})
    ranked = spellings.sort_values(["count", "name"], ascending=[False, True])["name"]
    usual = ranked.groupby(ranked.map(spelling_key)).transform("first").mask(ranked.str.lower().isin(MISSING))
    return usual.reindex(codes).set_axis(names.index).rename(names.name)
