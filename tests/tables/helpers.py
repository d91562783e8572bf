"""Sample tables shared by the tests of xiphias.tables."""

import io

import numpy as np
import openpyxl
import pandas as pd

CLEAN_CSV = """trip,date,sst,hooks,espèce
A,2019-03-04,18.5,1200,"thon, rouge"
B,2019-03-25,,950,Écrevisse
C,,-1.25,12000,cœur
"""


FRENCH_CSV = """trip;date;sst;hooks;espèce
A;04/03/2019;18,5;1\u00a0200;thon, rouge
B;25/03/2019;n.d.;950;Écrevisse
C;NA;-1,25;12 000;cœur
"""


EXPECTED = pd.DataFrame(
    {
        "trip": ["A", "B", "C"],
        "date": np.array(["2019-03-04", "2019-03-25", "NaT"], "M8[us]"),
        "sst": [18.5, np.nan, -1.25],
        "hooks": [1200, 950, 12000],
        "espèce": ["thon, rouge", "Écrevisse", "cœur"],
    }
)


def build_workbook(**sheets):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(file)
    return file.getvalue()


def build_table(*cells):
    return pd.DataFrame({"x": cells})
