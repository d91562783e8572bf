import gzip
import io
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from tests.tables.helpers import CLEAN_CSV, EXPECTED, FRENCH_CSV, build_workbook
from xiphias import InputError, read_table
from xiphias.errors import MissingPackageError
from xiphias.tables import column_metadata, reading

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"


HEADER, BODY = CLEAN_CSV.split("\n", 1)


FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "french": FRENCH_CSV,
    "windows-1252": FRENCH_CSV.encode("cp1252"),
    "utf-16": FRENCH_CSV.replace(";", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN_CSV).encode("utf-16-be"),
    "bom before a quoted name": "\ufeff" + CLEAN_CSV.replace("trip", '"trip"'),
    "sep line": "sep=;\n" + FRENCH_CSV,
    "bars": FRENCH_CSV.replace(";", "|"),
    "crlf": CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "cr cr lf": CLEAN_CSV.replace("\n", "\r\r\n"),
    "title": "Campagne 2019, navire A\n\n" + FRENCH_CSV,
    "padded title": "Campagne 2019;;;;\n;;;;\n" + FRENCH_CSV,
    "export metadata": "# by: me\nVessel:,Alis,Year:,2019\n" + CLEAN_CSV,
    "column groups above header": "Set,,Ocean,Gear,\n" + CLEAN_CSV,
    "two-row header": "trip,Set,,,\n,date,sst,hooks,espèce\n" + BODY,
    "zero date": CLEAN_CSV.replace("C,,", "C,0000-00-00,"),
    "units": f"{HEADER}\n,UTC,°C,count,\n{BODY}",
    "empty rows": "\n" + CLEAN_CSV.replace("\nB", "\n\n  \n,,,,\nB") + ",,,,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN_CSV.splitlines()),
    "total and note": CLEAN_CSV + "Total,,17.25,14150,\n\nSource: the skipper\n",
    "concatenated files": CLEAN_CSV.replace("\nB", f"\n{HEADER}\nB"),
    "spaces": CLEAN_CSV.replace("trip,", " trip , ").replace(",950", " , 950 "),
    "thousands commas": CLEAN_CSV.replace("1200,", '"1,200",', 1).replace("12000", '"12,000"'),
    "thousands points": FRENCH_CSV.replace("1\u00a0200", "1.200").replace("12 000", "12.000"),
    "quoted decimal commas": CLEAN_CSV.replace("18.5", '"18,5"').replace("-1.25", '"−1,25"'),
    "serial days": CLEAN_CSV.replace("2019-03-04", "43528").replace("2019-03-25", "43549"),
    "combining accents": CLEAN_CSV.replace("è", "e\u0300").replace("É", "E\u0301"),
    "gzip": gzip.compress(FRENCH_CSV.encode("cp1252")),
    "xls": (SAMPLE_DIRECTORY / "logbook.xls").read_bytes(),
    "ods": (SAMPLE_DIRECTORY / "logbook.ods").read_bytes(),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_read_table_returns_same_frame_for_every_file_variant(read_content, variant):
    pd.testing.assert_frame_equal(read_content(FILE_VARIANTS[variant]), EXPECTED)


def test_read_table_reads_parquet_and_reports_missing_pyarrow(read_content, monkeypatch):
    parquet_bytes = read_content(CLEAN_CSV).set_index("trip").to_parquet()
    pd.testing.assert_frame_equal(read_content(parquet_bytes), EXPECTED)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingPackageError, match="pip install pyarrow"):
        read_content(parquet_bytes)


def test_explicit_options_override_detection(read_content):
    text = "x:y\nn:square:depth\n1:44E9:-9.0\n2:007:30\n3:-9:35\n"
    table = read_content(text, separator=":", header_row=2, gaps=-9, categories=["Square"])
    assert table.square.tolist()[:2] == ["44E9", "007"]
    assert table.isna().sum().tolist() == [0, 1, 1]
    assert list(read_content("é,b\n1,2\n".encode("mac-roman"), encoding="mac-roman")) == ["é", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n\n", "no rows of data"),
        ("a,b\n", "no rows of data"),
        (build_workbook(Sheet=[["a", "b"]]), "no rows of data"),
        ("1,2\n3,4\n", "--header-row 1"),
        ("trip,sst\nA,18,5\nB,19,2\n", "more cells in row 2"),
        ("t\n\na,b\n" + "1,2\n" * 500 + "1,2,3\n", "more cells in row 504"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "fewer cells in row 4"),
        ("a,b,note\n" + "1,2,\n" * 30 + "2,\n1,2,x\n", "fewer cells in row 32"),
        ('a,b,note\n1,2,"x\ny"\n' + "1,2,\n" * 30 + "2,\n", "fewer cells in row 33"),
        ('a,b,c\n1,x,3\n4,"y,6\n7,z,9\n', "quotation mark in row 3"),
        ('a,b,c\n1,x,3\n4,",6\n7,",9\n', "quotation mark in row 3"),
        ("<html><table>", "not in a supported table format"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(CLEAN_CSV.encode())[:-12], "truncated"),
        (build_workbook(Sheet=[["a"], [1]])[:900], "not a readable workbook"),
        (b"PAR1 and no more", "truncated"),
        ("," * 20_000 + "a\n1\n", "20,001 columns"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_read_table_reports_cause_for_malformed_file(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize(
    "option", [{"separator": "ab"}, {"decimal": ";"}, {"date_order": "dym"}, {"encoding": "x"}, {"header_row": 99}]
)
def test_read_table_rejects_invalid_option(read_content, option):
    with pytest.raises(InputError, match=str(*option.values())):
        read_content(CLEAN_CSV, **option)


def test_read_table_suggests_closest_name_for_missing_file(read_content, tmp_path):
    read_content(CLEAN_CSV)
    with pytest.raises(InputError, match=r"Did you mean 'log\.csv'"):
        read_table(tmp_path / "lg.csv")


def test_read_table_enforces_size_limits(read_content, monkeypatch):
    with pytest.raises(InputError, match="1,048,576 rows by 703 columns"):
        workbook, file = openpyxl.Workbook(), io.BytesIO()
        workbook.active["A1"] = workbook.active["AAA1048576"] = "x"
        workbook.save(file)
        read_content(file.getvalue())
    with pytest.raises(InputError, match="250,000,000 cells"):
        read_content("a," * 999 + "a" + "\n" * 300_000 + "1")
    monkeypatch.setattr("xiphias.tables.options.MAX_BYTES", 2**23)
    monkeypatch.setattr(reading, "_MIN_EXTRAPOLATION_BYTES", 2**20)
    for content in (b"1,2\n" * 2**22, gzip.compress(b"1,2\n" * 2**22, 1)):
        with pytest.raises(InputError, match="exceeds the limit"):
            read_content(content)


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS and /proc")
def test_command_reports_error_under_memory_limit(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * 2**20) * 100)
    script = """
import resource, sys, xiphias.model, xiphias.cli
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
xiphias.cli.main(["train", sys.argv[1], "--target", "a"])
"""
    process = subprocess.run([sys.executable, "-c", script, tmp_path / "big.gz"], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "not enough memory to read big.gz" in process.stderr


def test_read_table_restores_column_units(read_content, tmp_path):
    table, units = read_content(CLEAN_CSV), {"sst": column_metadata.ColumnMetadata("degC", -1.25, 18.5)}
    column_metadata.set_column_metadata(table, units)
    assert column_metadata.get_column_metadata(read_content(table.to_parquet())) == units
    column_metadata.save_column_metadata(table, tmp_path / "log.csv")
    assert column_metadata.get_column_metadata(read_content(CLEAN_CSV)) == units


def test_parquet_arrow_dictionary_column_is_categorical(read_content):
    gears = pytest.importorskip("pyarrow").array(["net", None, "line"]).dictionary_encode()
    table = read_content(pd.DataFrame({"gear": pd.arrays.ArrowExtensionArray(gears)}).to_parquet())
    pd.testing.assert_series_equal(table.gear, pd.Series(["net", None, "line"], dtype="category", name="gear"))
