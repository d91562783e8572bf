"""A real study: swordfish per 1000 hooks in the IATTC's public longline records.

python docs/examples/swordfish.py PublicLLTunaBillfishNum.csv [OUTPUT_DIRECTORY]
"""

import sys
from pathlib import Path

import pandas as pd

import xiphias as xi


def read_records(path, since=2015):
    table = xi.read_table(path)
    table = table[table["Year"] >= since].copy()
    table["date"] = pd.to_datetime(table[["Year", "Month"]].assign(Day=15))
    # A catch reported only in tonnes is recorded as zero fish. Mark it missing, so that the study drops the row.
    table["SWOn"] = table["SWOn"].mask((table["SWOn"] == 0) & (table["SWOmt"] > 0))
    return table


def main(path, output_directory):
    table = read_records(path)
    roles = {"target": "SWOn", "effort": "Hooks", "inputs": ["LatC5", "LonC5", "Month", "Flag"], "time": "date"}
    for name, question in {"good": {}, "beyond-fleet": {"base": ["Flag"]}, "rate": {"task": "rate"}}.items():
        study = xi.study(table, **roles, **question, group="Year")
        print(f"\n{study.question}: {study.rows:,} rows; left out: {study.rows_left_out}\n\n{study}")
        print(f"The report is {study.save(output_directory / name)}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else "swordfish"))
