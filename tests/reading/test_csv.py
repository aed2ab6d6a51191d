import bz2
import csv
import gzip
import io
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from readings import read

from lakewright.landing import limits
from lakewright.landing.csv_fields import CsvText, Dialect

COLUMNS = {"id": "int", "name": "string"}
ROWS = [[1, "Zoë"], [2, "Ben"]]
CLEAN = "id,name\n1,Zoë\n2,Ben\n"


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\r\r\n")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", "^", "\x01", "||", "§", " ")),
        "Report\nExported,2026-04-01\n\nID ,NAME\n1,Zoë\n2,Ben",
        'A "title\nid,name\n1,Zoë\n2,Ben',
        "sep=;\nid;name;\n1;Zoë;\n;;\n \n2;Ben;\n;;;;\n",
        '"name","id"\n"Zoë","1"\n,\n"Ben","2"\n',
        '"I\nD",name\n1,Zoë\n2,Ben',
    ],
)
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_a_file_as_people_save_it_gives_the_same_rows(data, block, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block)
    result = read(data, COLUMNS)
    assert (result.held, result.rows, result.rejects, result.unknown) == (None, ROWS, [], [])


@pytest.mark.parametrize("delimiter", [",", "\t", "||"])
def test_spaces_alone_make_a_row_where_every_column_keeps_them(delimiter):
    data = "a,b\n , \n,\n  \n, \nx,y\n".replace(",", delimiter)
    kept = read(data, {"a": "string", "b": "string"})
    assert (kept.rows, kept.rejects) == ([[" ", " "], [None, " "], ["x", "y"]], [])
    trimmed = read(data, {"a": "string", "b": {"type": "string", "trim": True}})
    assert (trimmed.rows, trimmed.rejects) == ([["x", "y"]], [])
    typed = read(data.replace("x", "1"), {"a": "int", "b": "string"})
    assert (typed.rows, typed.rejects) == ([[1, "y"]], [])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode()[:9], mtime=0) + gzip.compress(CLEAN.encode()[9:], mtime=0)),
        ("a.CSV.bz2", bz2.compress(CLEAN.encode())),
        ("a.csv.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True)),
        ("a.zip", zipped("a.csv", "__MACOSX/._a.csv")),
    ],
)
def test_compressed_files_load_whole_or_not_at_all(name, data):
    assert read(data, COLUMNS, name).rows == ROWS
    for cut in (1, 6, len(data) - 3):
        assert "cut short" in read(data[:-cut], COLUMNS, name).held


@pytest.mark.parametrize(
    ("data", "source"),
    [
        ("1|Zoë\n2|Ben\n", {"header": False}),
        ("id,name\n7,x\n" + CLEAN, {"skip_rows": 2}),
        (CLEAN + "\nTotal,2\n,\nSource: us\n\n", {"skip_footer": 2}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        ("id,name\n1,'Zoë'\n2,'Ben'", {"quote": "'"}),
    ],
)
@pytest.mark.parametrize("block", [5, 1 << 20])
def test_source_keys(data, source, block, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block)
    result = read(data, COLUMNS, source=source)
    assert (result.rows, result.rejects) == (ROWS, [])


def test_an_escape_before_anything_else_is_text():
    data = 'id,name\n1,"a\\"b"\n2,C:\\temp\n3,a\\,b\n4,"x\\\\"\n5,\\N\n'
    result = read(data, COLUMNS, source={"escape": "\\", "null_values": ["\\N"]})
    assert [name for _, name in result.rows] == ['a"b', "C:\\temp", "a,b", "x\\", None]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (CLEAN.encode("cp1252"), ["line 2", "source.encoding"]),
        (CLEAN.encode("utf-16-le").replace(b"\xeb", b"e"), ["source.encoding"]),
        ('id,name\n1,a\n2,"b\n3,c\n', ["line 3", "quote"]),
        ('id,name\n1,"a\n2,"b"\n3,c\n', ["line 2", "quote"]),
        ("1,Zoë\n2,Ben\n", ["source.header"]),
        ("1,Zoë\nid,name\n2,Ben\n", ["line 1", "above the header"]),
        ("id,Name,NAME\n1,a,b\n", ["'Name'", "'NAME'"]),
        ("id,id,name\n1,2,b\n", ["both"]),
    ],
)
def test_what_cannot_be_read_one_way_is_held(data, words):
    result = read(data, COLUMNS)
    assert all(word in result.held for word in words)
    assert not result.rows


def test_rejects_carry_their_physical_line_and_raw_record():
    result = read('id,name\r\n1,"a\r\nb"\r\n\r\n2\r\n3,a,b\r\nx,c\r\n4,"d"e\r\n5,5" disk\r\n', COLUMNS)
    assert result.rows == [[1, "a\r\nb"], [5, '5" disk']]
    assert [(r["line"], r["raw"]) for r in result.rejects] == [(5, "2"), (6, "3,a,b"), (7, "x,c"), (8, '4,"d"e')]


def test_empty_null_and_lookalikes():
    result = read('id,name\n"",""\n2,\n3,NA\n4, x \n5,\ufeffy\n', COLUMNS)
    assert result.rows == [[None, ""], [2, None], [3, "NA"], [4, " x "], [5, "\ufeffy"]]


def test_flattened_and_json_cells_become_nested():
    columns = {"c": "struct<a:int,d:struct<e:string>,t:array<int>,gone:int>", "m": "map<int,string>"}
    result = read('C.A,c_d_e,c.t,m_json,x\n1,u,[1],"{""1"":""a""}",\n,,,{},y\n2,,[1,,\n3,,,[],\n', columns)
    assert result.rows == [[{"a": 1, "d": {"e": "u"}, "t": [1], "gone": None}, {1: "a"}], [None, {}]]
    assert (result.rescued, result.lines, result.missing) == ([None, {"x": "y"}], [4, 5], ("c.gone",))


def test_undeclared_columns_lose_nothing():
    result = read('id,ID,x,x,,name\n1,2,"a""\n",b,c,n\n', COLUMNS)
    assert result.rescued == [{"ID": "2", "x": 'a"\n', "x_4": "b", "_column_5": "c"}]
    assert read("id,name,x\n1,a,b\n", COLUMNS, on_unknown="ignore").rescued == [None]
    assert "on_unknown" in read("id,name,x\n1,a,b\n", COLUMNS, on_unknown="hold").held


def test_the_path_supplies_columns():
    columns = {"id": "int", "store": "string", "n": {"type": "int", "from_path": r"_(\w+)\.csv"}}
    assert read("id\n1\n", columns, "store=a%2Fb/s_7.csv").rows == [[1, "a/b", 7]]
    assert "from_path" in read("id\n1\n", columns, "s.csv").held
    assert "bad value" in read("id\n1\n", columns, "s_x.csv").held


def test_limits_hold_a_file_at_once(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 5000)
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 100_000)
    assert "limit" in read(CLEAN * 100 + '3,"' + "x" * 9000 + '"\n', COLUMNS).held
    assert "limit" in read("id,name," + ",".join(map(str, range(10_001))), COLUMNS).held
    assert "unpacks" in read(bz2.compress(CLEAN.encode() + b"\n" * 300_000), COLUMNS, "a.csv.bz2").held
    assert "zip holds 2" in read(zipped("a.csv", "b.csv"), COLUMNS, "a.zip").held


@given(st.lists(st.lists(st.text('a,"\r\n é', max_size=5), min_size=2, max_size=2)), st.integers(1, 60), st.booleans())
def test_any_text_survives_any_block_size(rows, block, quote_all):
    writer = csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([["n", "a", "b"], *([n, *row] for n, row in enumerate(rows))])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "BLOCK_BYTES", block)
        result = read(buffer.getvalue(), {"n": "int", "a": "string", "b": "string"})
    assert result.rows == [[n, *(cell if cell or quote_all else None for cell in row)] for n, row in enumerate(rows)]


noise = st.lists(st.sampled_from(["a", "1", ",", ",", '"', '""', "\n", "\r\n", " ", "a,b\n", '"x",']), max_size=14).map(
    "".join
)


@given(noise)
def test_both_splitters_agree(text):
    block = CsvText(text.encode(), Dialect(), 1)
    if len(block.toggles) % 2 == 0 and (regular := block.split_regular(2)) is not None:
        irregular = block.split_irregular(2)
        assert (regular, []) == (irregular.columns, irregular.broken)


@given(noise)
def test_every_record_is_a_row_or_a_reject(text):
    result = read("n,s\n" + text, {"n": "int", "s": "string"})
    if result.held:
        assert "quote" in result.held or "source.decimal" in result.held
        return
    lines = io.StringIO(text, newline="").readlines()
    reader, start, records = csv.reader(lines), 0, 0
    for _ in reader:
        records, start = records + bool("".join(lines[start : reader.line_num]).strip(", \r\n")), reader.line_num
    assert len(result.rows) + len(result.rejects) == records


@pytest.mark.parametrize(
    ("data", "columns", "rows", "lines"),
    [
        ("id,name\n1,a\nid,name,x\n3,c,9\n", COLUMNS | {"x": "int"}, [[1, "a", None]], [3, 4]),
        ("id,name\n1,a\n2,id name x\n", COLUMNS | {"x": "int"}, [[1, "a", None], [2, "id name x", None]], []),
        ("id\n1\n2\nid,name\n3,c\n", COLUMNS, [[1, None], [2, None]], [4, 5]),
        ("id,x\n1,q\n\nid,name,total\n", COLUMNS, [[1, None]], [4]),
        ("name\na\nid name\n7 b\n", COLUMNS, [[None, "a"], [None, "id name"], [None, "7 b"]], []),
        ("ID,2026\nRegion,EU\nBy,us\n\nid,name,x\n1,a,b\n", COLUMNS, [[1, "a"]], []),
        ("\ufeffa,b\n1,2\n\ufeffa,b\n", {"a": "string", "b": "string"}, [["1", "2"]], [3]),
        ("id ,name \n1,a\n", COLUMNS, [[1, "a"]], []),
        ("Units by id and name\nid,name\n1,a\n", COLUMNS, [[1, "a"]], []),
        ("Year,2026\n\nyear,total\n2026,5\n", {"year": "int"}, [[2026]], []),
        ("a,b\n1,2\na,b\n3,4\n", {"a": "string", "b": "string"}, [["1", "2"], ["3", "4"]], [3]),
        ("n\n1,5\n", {"n": "double"}, [[1.5]], []),
    ],
)
def test_no_record_is_taken_for_a_title_or_a_header(data, columns, rows, lines):
    result = read(data, columns)
    assert (result.held, result.rows, result.lines) == (None, rows, lines)


@pytest.mark.parametrize(
    ("data", "columns", "source", "words"),
    [
        ("1,a\n\nid,name\n3,c\n", COLUMNS, {}, "above the header"),
        ("1,a\n2,b\nid,name,x\n3,c,d\n", COLUMNS, {}, "above the header"),
        ("x,y\nz,w\na,b\nq,r\n", {"a": "string", "b": "string"}, {}, "above the header"),
        ("a;2,5\n", {"s": "string", "n": "double"}, {"header": False}, "source.delimiter"),
        ("n\n1.000\n", {"n": "int"}, {}, "source.decimal"),
        ('s,n\na,"1,000"\nb,"1,5"\n', {"s": "string", "n": "int"}, {}, "source.decimal"),
        ("n\tx\n1.234\t5,5\n", {"n": "double"}, {}, "source.decimal"),
        ("id,name\n1,a\n", COLUMNS, {"skip_rows": 2}, "skip_rows"),
        ("1,a\n".encode("utf-16-le"), COLUMNS, {"header": False}, "source.encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0), COLUMNS, {}, "gzip"),
        ("id\tname\n1\ta\n", COLUMNS, {"delimiter": ","}, "has '\\t' between its names, not ','"),
    ],
    ids=range(11),
)
def test_a_guess_that_could_be_wrong_is_not_made(data, columns, source, words):
    assert words in read(data, columns, source=source).held


def test_a_short_last_record_without_a_line_end_is_called_cut():
    result = read("id,name\n1,a\n2\n3,c\n4", COLUMNS)
    assert [(each["line"], "cut short" in each["reason"]) for each in result.rejects] == [(3, False), (5, True)]


def test_a_wide_file_keeps_its_values_and_lines_across_joined_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 5000)
    rows = [[row * 1000 + column for column in range(300)] for row in range(120)]
    lines = [",".join(f"c{column}" for column in range(300)), *(",".join(map(str, row)) for row in rows)]
    lines[111] = f"x{lines[111]}"
    result = read("\n".join(lines), {f"c{column}": "int" for column in range(300)})
    assert (result.rows, result.lines) == (rows[:110] + rows[111:], [112])
