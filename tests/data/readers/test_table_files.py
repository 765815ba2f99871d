import gzip
from pathlib import Path

import pandas as pd
import pytest

from probgan_tf.data.readers.table_files import read_table_file
from probgan_tf.errors import DataError

CLEAN = "code,price,count,day,name\n007,1234.5,1,2024-01-31,Zoë\n010,-0.25,,2024-02-01,Al Bo\n"
EXPECTED = pd.DataFrame(
    {
        "code": ["007", "010"],
        "price": [1234.5, -0.25],
        "count": pd.array([1, None], "Int64"),
        "day": pd.to_datetime(["2024-01-31", "2024-02-01"]),
        "name": ["Zoë", "Al Bo"],
    }
)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "grouped thousands": SEMICOLONS.replace("1234", "1.234"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "padded cells": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",Zoë", ', "Zoë"'),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "repeated header": CLEAN + CLEAN.splitlines()[0],
    "missing marker": CLEAN.replace(",,", ",N/A,"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "1/2/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
}


def read_text(text, **options):
    Path("table.csv").write_bytes(text.encode())
    return read_table_file(Path("table.csv"), **options)[0]


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_spreadsheet_variant_equals_the_clean_file(text):
    pd.testing.assert_frame_equal(read_text(text), EXPECTED)


def test_compressed_and_parquet_files_are_read():
    Path("table.tsv.gz").write_bytes(gzip.compress(VARIANTS["tabs"].encode()))
    EXPECTED.to_parquet("table.parquet")
    for name in ("table.tsv.gz", "table.parquet"):
        pd.testing.assert_frame_equal(read_table_file(Path(name))[0], EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "several columns are named 'a'"),
        ("20,u,0.8\n21,v,0.9\n", "Add a header"),
        ("a,,c\nu,v,w\nx,y,z\n", "names every column"),
        ("1.5,7\n2,3\n", "Add a header"),
        ("a,b\n1,2\n3,4\n5\n", "Expected 2 columns"),
        ("a,b\nx,01/02/2024\n", "'01/02/2024'.*YYYY-MM-DD"),
        ("a;b\nx;1,234\n", "'1,234'.*decimals or thousands"),
        ("a,b\nkg,m\n1,2\n3,4\n", "row 1, column 'a' has 'kg'"),
        ("a,b\n1,x\n#REF!,y\n#REF!,x\n", "has '#REF!'"),
        ("a,b\nx,1\nTotal,1\n", "summary"),
        ("a\n" + "\n".join(map(str, range(40))) + "\n4o\n", "row 41, column 'a' has '4o'"),
    ],
)
def test_ambiguous_file_raises_an_error_with_the_cause(text, message):
    with pytest.raises(DataError, match=message):
        read_text(text)


def test_other_encoding_raises_an_error():
    Path("table.csv").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(DataError, match="UTF-8"):
        read_table_file(Path("table.csv"))


def test_text_columns_and_country_codes_are_not_parsed():
    frame = read_text("code,country\n1.50,NA\n2,DE\n3,FR\n", text_names={"code"})
    assert frame.to_dict("list") == {"code": ["1.50", "2", "3"], "country": ["NA", "DE", "FR"]}


def test_overridden_column_may_mix_numbers_and_text():
    frame = read_text("a,b\n1,1\n2,2\n3+,3\n", label_names={"a", "b"})
    assert frame.to_dict("list") == {"a": ["1", "2", "3+"], "b": [1, 2, 3]}
