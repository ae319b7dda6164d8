"""Tables as people save them, read by the commands."""

import gzip
import io
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fastnn
from fastnn.tables import Format, Table, text, typed, write_table, writing

CLEAN = """length,Größe,price,kind
5.1,3.5,1234.5,crème
4.9,-3.25,0.25,Café
6.125,2,17.75,NA
7,3.1,2500.125,crème
"""
HEADER, BODY = CLEAN.split("\n", 1)
NUMBERS = [[5.1, 3.5, 1234.5], [4.9, -3.25, 0.25], [6.125, 2, 17.75], [7, 3.1, 2500.125]]
LABELS = ["crème", "Café", "NA", "crème"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
# Untrained, with a prototype for each row, this model holds the table as it was read.
MIRROR = "LVQClassifier --set init=sample prototypes_per_class=99 max_iter=0 standardize=false"
pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")


def each_line(change, content=CLEAN):
    return "".join(f"{change(line)}\n" for line in content.splitlines())


@pytest.fixture
def read(command):
    def fit(content, options="--target kind", name="data.csv", code=0):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return command(f"fit {MIRROR} -o m.npz {name} {options}", code).err

    return fit


def assert_read_whole():
    model = fastnn.load("m.npz")
    rows = sorted(zip(model.prototypes_.tolist(), model.prototype_labels_, strict=True))
    assert rows == sorted(zip(NUMBERS, LABELS, strict=True))


SAME = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "decimal commas, quoted": each_line(lambda s: '"' + s.replace(";", '","') + '"', EUROPEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n") + " \n,,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("crème", ' "crème"'),
    "empty columns around": each_line(lambda line: f",{line},,"),
    "title": "Flowers, 2024\n\n" + CLEAN,
    "title with commas": "Flowers of Paris, Lyon, Nice, Metz\n" + CLEAN,
    "a line with a tab": CLEAN.replace("\n4.9", "\n\t\n4.9"),
    "title, padded": "Flowers;;;\n;;;\n" + EUROPEAN,
    "details": "Exported,today,,\n,150,,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "capitals": f"{HEADER.upper()}\n{BODY}",
    "accents apart": unicodedata.normalize("NFD", CLEAN[:50]) + CLEAN[50:],
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_forms_need_no_option(read, form):
    read(SAME[form])
    assert_read_whole()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, "--target 4"),
        (EUROPEAN.split("\n", 1)[1], "--target 4"),
        ("Flowers\n" + BODY, "--target 4 --skip 1"),
        ("0,1,2,3\n" + BODY, "--target 3 --header"),
        (BODY.encode("utf-8-sig"), "--target 4 --encoding utf8"),
        (CLEAN.encode("utf-16-le"), "--target kind --encoding utf-16-le"),
        (CLEAN.encode("mac_roman"), "--target kind --encoding mac_roman"),
        (CLEAN.replace(",", "  "), "--target kind --sep ' '"),
        (EUROPEAN.replace("1234", "1.234"), "--target kind --thousands ."),
        (EUROPEAN.replace("1234", "1\xa0234"), "--target kind --thousands ' '"),
        ("," + each_line(lambda line: f"1,{line}")[2:], "--target kind --drop 1"),
    ],
)
def test_options(read, content, options):
    read(content, options)
    assert_read_whole()


@pytest.mark.parametrize(
    ("content", "given", "expected"),
    [
        ("1,5\n2\n-3,25\n", Format(decimal=","), [[1.5], [2], [-3.25]]),
        ("x\n1,5\n2,25\n", Format(decimal=","), [[1.5], [2.25]]),
        ('"1,5"\n"2,25"\n', Format(), [[1.5], [2.25]]),
        ("1,5\n2,25\n", Format(sep=","), [[1, 5], [2, 25]]),
        ("a,b\n1,5\n2,25\n", Format(), [[1, 5], [2, 25]]),
        ("a,b\nTrue,1\nFalse, NA\n", Format(), [[1, 1], [0, np.nan]]),
        ('"a";"b"\n"1,5";"2"\n"3";"4,5"\n', Format(), [[1.5, 2], [3, 4.5]]),
        ("a;b\n1,00,000;1,234.5\n", Format(thousands=","), [[100000, 1234.5]]),
        ('\ufeff"1.5",2\n\t\n"3",1\n', Format(), [[1.5, 2], [3, 1]]),
        ("a§b\n1§2\n", Format(sep="§"), [[1, 2]]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*blank row")
def test_short_tables(tmp_path, content, given, expected):
    (path := tmp_path / "data.csv").write_text(content, "utf-8")
    found = Table(path, given)
    np.testing.assert_array_equal(found.read(range(found.width), allow_nan=True).X, expected)


@pytest.mark.filterwarnings("ignore:.*(several lines|blank row)")
def test_blocks_join_up(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    monkeypatch.setattr(typed, "CHUNK_CELLS", 1)
    monkeypatch.setattr(writing, "BLOCK_CELLS", 1)
    X, y = rng.normal(size=(2500, 2)), rng.choice(["é", "b,c", 'd\n"e"'], 2500, p=[0.5, 0.4, 0.1])
    for path in (tmp_path / name for name in ("a.csv", "a.csv.gz", "a.parquet")):
        write_table(["u", "v", "kind"], [X, y.astype(object)], path)
        opened = Table(path, Format())
        if path.suffix == ".csv":
            opened.source.n_rows = 10**16  # a wrong estimate must do no harm
        found = opened.read([1, 0], [2], labels=True)
        np.testing.assert_array_equal(found.X, X[:, ::-1])
        assert found.y.tolist() == y.tolist()


def test_the_types_of_parquet_and_npy(tmp_path):
    frame = pd.DataFrame({"a": np.float32([1, 2]), "n": [3, 4], "b": [True, False]}, index=[7, 5])
    frame = frame.assign(gap=pd.array([None, 1], "Int8"), text=["1.5", " 2"], many=[[1], [2]])
    frame.to_parquet(tmp_path / "a.parquet")
    found = Table(tmp_path / "a.parquet", Format())
    assert found.names == list(frame)
    assert found.read([0], [1]).X.dtype == np.float32
    expected = [[1, 3, 1, np.nan, 1.5], [2, 4, 0, 1, 2]]
    np.testing.assert_array_equal(found.read(range(5), allow_nan=True).X, expected)
    with pytest.raises(ValueError, match="row 1, column 'many': a list"):
        found.read([5])
    with pytest.raises(ValueError, match=r"column 'many': a list.* is not a label"):
        found.read([0], [5], labels=True)
    np.save(tmp_path / "a.npy", np.array([(1, "x"), (2, "y")], [("n", ">i2"), ("kind", "U1")]))
    with pytest.raises(ValueError, match="Names and text need CSV or Parquet"):
        Table(tmp_path / "a.npy", Format())


def test_other_formats(read, command):
    read(gzip.compress(CLEAN.replace(",", "\t").encode()), name="DATA.TSV.GZ")
    assert_read_whole()
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False)
    frame.astype({"kind": "category"}).set_index("length").to_parquet("data.parquet")
    read(None, name="data.parquet")
    assert_read_whole()
    np.save("data.npy", np.asfortranarray(NUMBERS, np.float32))
    command("fit CompetitiveLayer data.npy --set n_units=4 -o m.npz")
    found = np.sort(fastnn.load("m.npz").prototypes_, axis=0)
    np.testing.assert_array_equal(found, np.sort(np.float32(NUMBERS), axis=0), strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.25", "#DIV/0!"), "row 3, column 'price': '#DIV/0!' is not a number"),
        ("Title\n\n" + CLEAN.replace("5.1", "about 5"), "row 4, column 'length': 'about 5'"),
        (CLEAN.replace("0.25", ""), "row 3, column 'price': the value is missing"),
        (CLEAN.replace("0.25", "1e999"), "row 3, column 'price': the value is infinite"),
        (CLEAN.replace("Café", ""), "row 3, column 'kind': the label is missing"),
        (CLEAN.replace("1234.5", '"1,234.5"'), "--thousands"),
        (EUROPEAN.replace("0,25", "0.25"), "row 3, column 'price': '0.25' is not a number"),
        (CLEAN.replace("0.25", "0,25"), "row 3 ('4.9,-3.25,0,25,Café') has 5 cells"),
        (CLEAN.replace("3.5,", "3,5,1,"), "row 2 ('5.1,3,5,1,1234.5,crème') has 6 cells"),
        (EUROPEAN + "\nSource: survey, 2024", "row 7 ('Source: survey, 2024') has 1 cell"),
        (CLEAN + "7,3", "row 6 ('7,3') has 2 cells"),
        (f"{HEADER}\ncm,cm,EUR,-\n{BODY}", "row 2, column 'length': 'cm'"),
        ("," + each_line(lambda line: f"1,{line}")[2:], "column 1 has no name"),
        (each_line(lambda line: f"1,{line}")[2:], "has 4 cells, but the rows have 5"),
        (CLEAN.replace("price", "length"), "shares the name 'length'"),
        ("0,1,2,3\n" + BODY, "--header or --no-header"),
        ("0,1\n0.5,1\n2,3\n", "--header or --no-header"),
        ("400.5,401,401.5,402\n1,3,2,5\n2,1,3,4\n", "--header or --no-header"),
        ("99,80,71,60,52,40,31,20\n" + "1,3,2,5,2,1,3,4\n" * 2, "--header or --no-header"),
        ("400,450,520,700\n0.1,0.3,0.2,0.5\n0.2,0.1,0.3,0.4\n", "--header or --no-header"),
        ("2019,2007\n1,3\n2,1\n", "--header or --no-header"),
        ("5,1,2\n" + "0.5,2.5,7\n9,0.5,1\n" * 3, "--header or --no-header"),
        ("1,2,5\n" + "4,1,7\n1,6,1\n" * 3, "--header or --no-header"),
        ("city,2001,2005\n" + "a,3,1\nb,1,4\n", "--header or --no-header"),
        ("1,5\n2,25\n-3,75\n", "'1,5' may be two cells, or one number"),
        ("1,5\n2\n3\n", "'1,5' may be two cells, or one number"),
        ("length\n1,5\n2,25\n", "--decimal ,"),
        (CLEAN.replace("Café", '"Café'), "quotation mark in row 3 is never closed"),
        (CLEAN.replace("Café", '"Café') + "1,2,3,a\n" * 20_000, "mark in row 3 is never closed"),
        (CLEAN + "1,2,3,a\n" * 20_000 + '1,2,3,"' + "a\n" * 10**5, "row 20006 is never closed"),
        (CLEAN.replace("crème", '"crème'), "mark in row 2 makes one cell of the rows below"),
        ((CLEAN + "1,2,3,a\n" * 20_000).encode() + b"1,2,3,\xe9", "row 20006 is not in UTF-8"),
        ("x;kind\n" + "1;a\n" * 30_000 + "1.200;b\n", "row 30002, column 'x': '1.200' is not"),
        ("x,kind\n1.5,1\n2.5,NA\n3.5,2\n", "row 3, column 'kind': the label is missing"),
        ("x,,kind\n" + "1,,a\n" * 30_000 + "1,2,a\n", "row 30002 fills column 2"),
        ("Flowers\n" + BODY, "--skip 1"),
        ('x,kind\n"1,200",a\n"3,400",b\n', "may mark decimals or thousands"),
        ("x;kind\n1.200;a\n3.400;b\n", "may mark decimals or thousands"),
        (HEADER, "no rows of data"),
        ("", "no table"),
        (b"\x81\x8d\x00\xff" * 9, "--encoding"),
        (CLEAN.encode("utf-16-le"), "utf-16-le or -be without a byte-order mark"),
        ("x,kind\n1,a\n".encode("utf-16-be"), "utf-16-le or -be without a byte-order mark"),
        (gzip.compress(CLEAN.encode(), mtime=0), "end its name with .gz"),
        (b"PK\3\4\x14\0", "a workbook or a zip archive"),
        (b"PAR1\x15\4", "End its name with .parquet"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_doubt_and_faults_are_named_in_one_line(read, content, message):
    error = read(content, code=1).splitlines()[-1]
    assert error.startswith("fastnn: data.csv: ")
    assert message in error
    assert not Path("m.npz").exists()


def test_nothing_is_dropped_in_silence(read):
    notes = read("Flowers\n" + CLEAN.replace("Café\n", "CRÈME\n,,,\n"))
    assert "starts in row 2, below 'Flowers'" in notes
    assert "skipped blank row 5" in notes
    assert "'crème' and 'CRÈME' are taken as two labels" in notes
    assert "lines in row 2 and 1 more" in read(CLEAN.replace("crème", '"a, b\nc, d"'))
    assert "skipped blank row 6." in read(CLEAN + ",,,\n\n")
    assert "blank" not in read(CLEAN + "\n\n")


def test_empty_cells_at_the_ends_of_rows_are_no_columns(read):
    error = read(each_line(lambda line: f"{line},,"), "--target 5", code=1)
    assert "The columns are 'length', 'Größe', 'price', 'kind'." in error


def test_thousands_come_in_threes(read):
    error = read(EUROPEAN.replace("0,25", "0.25"), "--target kind --thousands .", code=1)
    assert "row 3, column 'price': '0.25' is not a number" in error


def test_cells_between_spaces_point_to_the_option(read):
    assert "--sep" in read("x y,kind\n1.0e+00 -2.0e+00,a\n", code=1)


@pytest.mark.parametrize("label", ["a|b", "a;b", "a\tb", "A1|B2"])
def test_a_separator_in_labels_is_not_the_tables(read, label):
    read(f"x,y,kind\n1.5,2,{label}\n2.5,3,{label}\n3.5,1,c\n")
    assert fastnn.load("m.npz").classes_.tolist() == [label, "c"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", ["\r", "\r\n"])
@pytest.mark.parametrize("mark", ".,")
def test_a_long_file_whose_first_fraction_comes_late(tmp_path, monkeypatch, encoding, end, mark):
    monkeypatch.setattr(text, "BLOCK_BYTES", 30_000)
    lines = ["\ufeffx;y;kind", *['1;31.12.2024;"上😀"'] * 20_000, f"1{mark}5;2;b"]
    (path := tmp_path / "a.csv").write_bytes(end.join(lines).encode(encoding))
    found = Table(path, Format())
    if mark == ".":  # unusual beside semicolons
        with pytest.raises(ValueError, match=r"row 20002, column 'x'.*--decimal"):
            found.read([0], [2], labels=True)
        found = Table(path, Format(decimal="."))
    X, y = found.read([0], [2], labels=True)
    assert (X[:, 0].tolist(), y.tolist()) == ([1] * 20_000 + [1.5], ["上😀"] * 20_000 + ["b"])
    assert max(map(len, found.source._blocks())) < 31_000


def test_row_groups_with_categories_of_their_own(tmp_path):
    names = [[f"{group}{i}".encode() for i in range(100)] for group in "ab"]
    kinds = [pa.DictionaryArray.from_arrays(np.arange(100, dtype="i1"), each) for each in names]
    table = pa.table({"x": range(200), "kind": pa.chunked_array(kinds)})
    parquet.write_table(table, tmp_path / "a.parquet", row_group_size=100)
    y = Table(tmp_path / "a.parquet", Format()).read([0], [1], labels=True).y
    assert y.tolist() == [name.decode() for each in names for name in each]


@pytest.mark.parametrize(("name", "sep"), [("a.TSV", "\t"), ("a.tsv.gz", "\t"), ("a.tsv.csv", ",")])
def test_the_last_suffix_decides_the_separator(tmp_path, name, sep):
    write_table(["x", "y"], [np.array([[0.1, 5e-324]])], tmp_path / name)
    found = Table(tmp_path / name, Format())
    assert (found.source.sep, found.read([0, 1]).X.tolist()) == (sep, [[0.1, 5e-324]])


@pytest.mark.parametrize("row", [2, 1001, 1002, 3001])
def test_a_fault_is_found_in_any_chunk(read, monkeypatch, row):
    monkeypatch.setattr(text, "BLOCK_BYTES", 9999)
    monkeypatch.setattr(text, "HEAD_CHARACTERS", 100)
    lines = ["x,y,kind", *["1.5,2.5,a"] * 3000]
    for fault in ("1,5,2.5,a", "1.5,2,5,0,a", "1.5,a", "1.5,two,a"):
        lines[row - 1] = fault
        assert f"row {row}" in read("\n".join(lines), code=1)


def test_quoted_labels_do_not_hide_the_separator(read):
    read("x\tkind\n" + '1,5\t"5"" nail"\n2,5\t"a\nb"\n3,5\tl\'a, l\'b\n' * 3)
    assert fastnn.load("m.npz").classes_.tolist() == ['5" nail', "a\nb", "l'a, l'b"]


def test_an_accent_far_down_decides_the_encoding(read, monkeypatch):
    read(("x,kind\n" + "1.5,a\n" * 200_000 + "2.5,crème\n").encode("cp1252"))
    assert fastnn.load("m.npz").classes_.tolist() == ["a", "crème"]
    monkeypatch.setattr(text, "ENCODING_BYTES", 2**17)
    assert "row 200002 is not in UTF-8" in read(None, code=1)


def test_a_row_of_missing_values_is_a_row(command):
    Path("data.csv").write_text("x,y\n1,2\nNA,NA\n,2\n1,?\n")
    command("fit SelfOrganizingMap data.csv --set shape=1 -o m.npz")
    assert command("impute m.npz data.csv").out == '"x","y"\n' + "1,2\n" * 4


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        ("-1 +1", "-1 1"),
        ("1.5 2.0", '"1.5" "2.0"'),
        ("-1,5 2,25", '"-1.5" "2.25"'),
        ("1,0 2,0", "1 2"),
        ("1.000000000000000000e+00 1.200000000000000000e+01", "1 12"),
        ("+ -", '"+" "-"'),
        ("1.1 1.10", '"1.1" "\'1.10"'),
    ],
)
def test_labels_that_look_like_numbers(read, command, labels, written):
    read("x;kind\n0;{}\n1;{}\n".format(*labels.split()))
    assert command("predict m.npz data.csv").out.split() == ['"kind"', *written.split()]


def test_dates_and_amounts_in_words_are_guarded():
    for label in ("MARCH1", "Sept-2", "1 Dec", "$5", "(5)", "5 PM", "1 1/2", "5 %"):
        assert writing.guarded(label) == f"'{label}"
    for label in ("March", "Mars1", "decade 2", "5 pears", "A1"):
        assert writing.guarded(label) == label


@pytest.mark.parametrize("name", ["data.csv.gz", "data.parquet", "data.npy"])
def test_a_file_that_is_cut_short_or_empty_is_refused(read, name):
    write_table(["x", "y"], [np.arange(4000.0).reshape(-1, 2)], Path(name))
    assert f"fastnn: {name}: " in read(Path(name).read_bytes()[:-20], "--target 2", name, 1)
    write_table(["x", "y"], [np.zeros((0, 2))], Path(name))
    assert "no rows of data" in read(None, "--target 2", name, 1)


def test_labels_stay_text_and_are_read_back(read, command):
    labels = ["007", "7", "=1+1", "@x", "1e5", "-a", "é", "'=", "1-2"]
    pd.DataFrame({"x": range(len(labels)), "=kind": labels}).to_parquet("data.parquet")
    read(None, "--target =kind", "data.parquet")
    command("predict m.npz data.parquet -o out.csv")
    guarded = ["'=kind", "'007", "7", "'=1+1", "'@x", "'1e5", "'-a", "é", "''=", "'1-2"]
    assert Path("out.csv").read_text("utf-8") == "\ufeff" + "".join(f'"{x}"\n' for x in guarded)
    command("predict m.npz data.parquet -o out.parquet")
    assert pd.read_parquet("out.parquet")["=kind"].tolist() == labels
    read("".join(f"{i or 'x'},{label}\n" for i, label in enumerate(guarded)), "--target =kind")
    assert fastnn.load("m.npz").classes_.tolist() == sorted(labels)
