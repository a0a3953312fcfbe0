"""Delimited text as people, loggers and spreadsheets save it."""

import gzip

import pytest

from monitor.errors import InputError
from tests.feeds.table.tables import table, understand

A, B, C = (f"2027-01-05 08:00:0{i}" for i in range(3))
CLEAN = f"time,flow,temp °C\n{A},1.5,20\n{B},1200.25,-21\n"
WANTED = {"time": [0, 1], "flow": [1.5, 1200.25], "temp °C": [20, -21]}
HEADER, BODY = CLEAN.split("\n", 1)
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": f"time;flow;temp °C\n{A};1,5;20\n{B};1.200,25;−21\n",
    "quoted": f'"time","flow","temp °C"\n"{A}","1.5","20"\n"{B}","1,200.25","-21"\n',
    "quoted decimal commas": f'{HEADER}\n{A},"1,5",20\n{B},"1200,25",-21\n',
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": f'{HEADER}\n{A}, "1.5", "20"\n{B}, "1200.25", "-21"\n',
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "no last line end": CLEAN.strip(),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Pump 7, north hall\n\n" + CLEAN,
    "metadata": f"Exported,{C},\nInterval,1,\nSite,North,\n,,\n" + CLEAN,
    "logger title": '"LOG","station","model","4711","os","program","99","table"\n' + CLEAN,
    "comments": f"# a, b, c, d\n{HEADER}\n# first\n{A},1.5,20\n# pause,1,2\n{B},1200.25,-21\n",
    "commented header": "# " + CLEAN,
    "units": f"{HEADER}\nUTC,m3/h,°C\n,Avg,Avg\n{BODY}",
    "group row": ",Pump,Pump\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",,\n"),
    "repeated header": f"{HEADER}\n{A},1.5,20\n{HEADER}\n{B},1200.25,-21\n",
    "newest first": f"{HEADER}\n{B},1200.25,-21\n{A},1.5,20\n",
    "index and text": f"index,{HEADER},note\n0,{A},1.5,20,fine\n1,{B},1200.25,-21,\n",
    "line break in a cell": f'{HEADER},note\n{A},1.5,20,"two\nlines"\n{B},1200.25,-21,x\n',
    "inch mark": f'{HEADER},note\n{A},1.5,20,2" pipe\n{B},1200.25,-21,3" pipe\n',
    "notes left off": f"{HEADER},note\n{A},1.5,20,start\n{B},1200.25,-21\n",
}


@pytest.mark.parametrize("name", SAME)
def test_each_spelling_gives_the_same_table(tmp_path, name):
    assert table(tmp_path, SAME[name]) == WANTED


@pytest.mark.parametrize("text", ["1.5,2\n3,4\n", "  1.5e0   2\n  3.0  4\n", "1,5;2\n3;4\n"])
def test_no_header(tmp_path, text):
    assert table(tmp_path, text) == {"c0": [1.5, 3], "c1": [2, 4]}


def test_names_that_look_like_numbers_or_times(tmp_path):
    assert list(table(tmp_path, "10FT101,21TI003.PV\n1,2\n3,4\n")) == ["10FT101", "21TI003.PV"]
    assert list(table(tmp_path, f"time,101,102\n{A},1,2\n")) == ["time", "101", "102"]
    assert list(table(tmp_path, "T (°C),Q,on\n20,1,1\n21,1,0\n")) == ["T (°C)", "Q", "on"]


def test_repeated_names_take_their_group(tmp_path):
    found = table(tmp_path, f",P1,,P2,\ntime,flow,amps,flow,amps\n{A},1,2,3,4\n")
    assert found == {"time": [0], "P1 flow": [1], "P1 amps": [2], "P2 flow": [3], "P2 amps": [4]}


@pytest.mark.parametrize("place", [0, 1, 5])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"{A},1", "expected 3 cells, found 2"),
        (f"{A},1,2,3", "expected 3 cells, found 4"),
        (f"{A},1,2,3,4,5", "expected 3 cells, found 6"),
        (f'"{A},1,2', "expected 3 cells, found 1"),
        ("2027-02-30 08:00:00,1,2", "'2027-02-30 08:00:00' is not a time"),
        ("9999-01-01 00:00:00,1,2", "'9999-01-01 00:00:00' is not a time"),
        ("Total,1,2", "'Total' is not a time"),
        (",1,2", "no time"),
    ],
)
def test_a_bad_row_is_located_and_costs_no_other(tmp_path, line, reason, place):
    rows = [f"2027-01-05 08:00:0{i},{i}.5,7" for i in range(5)]
    rows.insert(place, line)
    streams, summary = understand(tmp_path, "\n".join(["time,a,b", *rows]))
    assert streams[""] == {"time": [0, 1, 2, 3, 4], "a": [0.5, 1.5, 2.5, 3.5, 4.5], "b": [7] * 5}
    assert summary.problems == [(place + 2, reason)]


def test_a_total_below_rows_without_times_is_no_row(tmp_path):
    streams, summary = understand(tmp_path, "a,b\n1,2\n3,4\n5,6\nTotal,12\n")
    assert streams[""] == {"a": [1, 3, 5], "b": [2, 4, 6]}
    assert summary.rejected == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("time,a,on\n", "no rows of numbers"),
        ("Dear all,\nthe pump is fine.\n", "no rows of numbers"),
        (bytes(range(256)) * 9, "is binary"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (b"PAR1\x15 and no more", "damaged Parquet"),
        (f"time,note\n{A},fine\n", r"no channel of numbers; left out note \(text\)"),
        (f"time,a,b\n{A},1,5,2,5\n", "header has 3 names, but the rows have 5 cells"),
        ('a,b\n"1,234",1\n"2,500",2\n', "'2,500' in column 'a'.*set decimal"),
        ("a;b\n950;1\n1.020;2\n", "'1.020' in column 'a'.*set decimal"),
        ("time,a\nmorning,1\nnoon,2\n", "'morning' in column 'time' is not a time"),
        ("a,b\n1 bar,1\n2 bar,1\n14 psi,1\n15 psi,1\n", "'a' mixes the units bar and psi"),
    ],
)
def test_one_message_names_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table: .*{message}"):
        understand(tmp_path, content)


def test_decimal_settles_the_doubt(tmp_path):
    assert table(tmp_path, "a;b\n950;1\n1.020;2\n", decimal=",")["a"] == [950, 1020]
    assert table(tmp_path, "a;b\n950;1\n1.020;2\n", decimal=".")["a"] == [950, 1.02]


def test_a_later_header_may_have_other_columns(tmp_path):
    streams, summary = understand(tmp_path, f"time,a,b\n{A},1,2\ntime,b,c,a\n{B},4,9,3\n")
    assert streams[""] == {"time": [0, 1], "a": [1, 3], "b": [2, 4]}
    assert (summary.left_out, summary.rejected) == ({"c": "not in the first header"}, 0)


def test_headers_without_a_time_column(tmp_path):
    assert list(table(tmp_path, "a,b,c\nNm,ppm,lux\n1,2,3\n")) == ["a", "b", "c"]
    assert table(tmp_path, "0,1,2\n5,6,7\n") == {"c0": [5], "c1": [6], "c2": [7]}
    assert table(tmp_path, "*,^a$\n1,2\n") == {"(*)": [1], "(^a$)": [2]}
