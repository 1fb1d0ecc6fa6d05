"""The leaderboard's tables for a paper. They need the package booktabs."""

import re
import unicodedata
from collections.abc import Iterable

from kevbench.reporting.sections import Section

_SPECIAL = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_SPECIAL |= {sign: f"${sign}$" for sign in "<>|"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}
# After a row's end, these would be read as its options.
_SPECIAL |= {sign: f"{{{sign}}}" for sign in "[]*"}
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
_NOT_IN_TEX = {
    "Alpha": "A",
    "Beta": "B",
    "Epsilon": "E",
    "Zeta": "Z",
    "Eta": "H",
    "Iota": "I",
    "Kappa": "K",
    "Mu": "M",
    "Nu": "N",
    "Omicron": "O",
    "omicron": "o",
    "Rho": "P",
    "Tau": "T",
    "Chi": "X",
}


def latex(sections: Iterable[Section]) -> str:
    """Return the first table of each of these `sections` as LaTeX, with its notes as the caption."""
    tables = []
    for part in (part for part in sections if part.tables):
        table = part.tables[0].without(("tune s", "device", "checked", "by"))
        header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in (table.header, *table.rows))
        columns = (
            "p{0.22\\linewidth}" * len(table.header)
            if table.is_prose
            else "l" + "r" * (len(table.header) - 1)
        )
        lines = [
            r"\begin{table*}",
            r"\centering\small",
            f"\\caption{{{_escaped(' '.join([f'{part.title}.', part.verdict, *part.notes]))}}}",
        ]
        lines += [f"\\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        tables.append("\n".join([*lines, r"\end{tabular}", r"\end{table*}"]))
    return "\n\n".join(["% Needs \\usepackage{booktabs}", *tables]) + "\n"


def _escaped(text: str) -> str:
    return "".join(_SPECIAL.get(letter) or _greek(letter) for letter in " ".join(text.split()))


def _greek(letter: str) -> str:
    if not (found := _GREEK.fullmatch(unicodedata.name(letter, ""))):
        return letter
    name = found[2].replace("LAMDA", "LAMBDA")
    name = name.lower() if found[1] == "SMALL" else name.title()
    return _NOT_IN_TEX.get(name, f"$\\{name}$")
