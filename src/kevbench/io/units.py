"""The units that a table states for its columns."""

import re
import warnings

import pandas as pd

from kevbench.errors import InputError

_SPELLINGS = {
    **dict.fromkeys(("sec", "secs", "seconds", "met"), "s"),
    **dict.fromkeys(("days", "mjd", "jd"), "d"),
    **dict.fromkeys(("mins", "minutes"), "min"),
    **dict.fromkeys(("hrs", "hours"), "h"),
    **dict.fromkeys(("degrees", "j2000", "icrs"), "deg"),
}


def stated_unit(table: pd.DataFrame, name: str) -> str | None:
    """From the file's metadata, or from brackets after the column's name."""
    in_name = re.search(r"[(\[]\s*(.+?)\s*[)\]]$", str(name))
    return table.attrs.get("units", {}).get(name) or (in_name[1] if in_name else None)


def factor(unit: str | None, wanted: str, what: str) -> float:
    """What to multiply by to get the wanted unit, which is assumed where none is stated."""
    if (
        not unit
        or unit.strip() == wanted
        or (unit.strip().lower() == wanted.lower() and wanted[0] not in "mM")
    ):
        return 1.0
    from astropy.units import Unit

    name = _SPELLINGS.get(unit.strip().lower(), unit.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            return float(Unit("hourangle" if (name, wanted) == ("h", "deg") else name).to(wanted))
    except ValueError:
        raise InputError(f"{what} is in '{unit}', which cannot be converted to {wanted}.") from None
