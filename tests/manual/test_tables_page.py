from pathlib import Path

import pandas as pd
from astropy.io import fits
from astropy.table import Table

PAGE = "docs/tables.md"


def test_inspect_shows_what_is_read_and_takes_one_of_several_tables(page):
    Path("survey.csv").write_text(page.blocks("csv")[0])
    (printed,) = page.follow(0)
    assert [line.rstrip() for line in printed.splitlines()] == page.blocks("text")[0].splitlines()

    tables = {"North": pd.DataFrame({"flux": [1.0, 2, 3]}), "South": pd.DataFrame({"hardness": [0.1, 0.2]})}
    extensions = [fits.table_to_hdu(Table.from_pandas(table)) for table in tables.values()]
    fits.HDUList([fits.PrimaryHDU(), *extensions]).writeto("survey.fits")
    with pd.ExcelWriter("survey.xlsx") as workbook:
        for name, table in tables.items():
            table.to_excel(workbook, sheet_name=name, index=False)
    for printed in page.follow(1):
        assert "hardness" in printed
        assert "flux" not in printed
