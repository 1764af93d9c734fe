import datetime
import io
import random
import zipfile
from pathlib import Path

import openpyxl
import pytest

from flux_core import FluxError, limits
from flux_core.batch.cell_formats import shown
from flux_core.batch.table import read_table

CLEAN = 'image,find,text\n海报.png,¥199,09.90\nb.png,SALE,"全场; 包邮,\n今日"\n'.replace("¥", "￥")
EXPECTED = [("海报.png", "￥199", "09.90"), ("b.png", "SALE", "全场; 包邮,\n今日")]
HEADER = ["image", "find", "text"]


def separated(mark):
    return (
        CLEAN.replace("e,f", f"e{mark}f")
        .replace("d,t", f"d{mark}t")
        .replace("g,", f"g{mark}")
        .replace("9,", f"9{mark}")
        .replace("E,", f"E{mark}")
    )


@pytest.fixture
def read(tmp_path):
    def read(data, encoding=None):
        (tmp_path / "table").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_table(tmp_path / "table", encoding)

    return read


def workbook(rows, prepare=lambda sheet: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    prepare(book.active)
    book.save(file)
    return file.getvalue()


def as_text(sheet):
    sheet["C2"].data_type = "s"


def hide(sheet):
    sheet.parent.active = sheet.parent.create_sheet()
    sheet.sheet_state = "hidden"


def with_part_changed(data, name, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for part in old.namelist():
            new.writestr(part, change(old.read(part)) if part.endswith(name) else old.read(part))
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": separated("\t").encode("utf-16"),
    "GBK": CLEAN.encode("gbk"),
    "semicolons": separated(";"),
    "separator line": "sep=;\n" + separated(";"),
    "spaces after commas": separated(", "),
    "header case": CLEAN.replace("image,find,text", " Image ,FIND,Text"),
    "empty rows": CLEAN.replace("b.png", ",,\n\nb.png") + ",,\n",
    "title": "Spring prices; final,,\n\n" + CLEAN,
    "notes column": CLEAN.replace("text", "text,SKU").replace(".90", ".90,A-1") + ",,,ask Mei\n",
    "workbook": workbook([["Spring prices"], [], [None, "Image", "FIND", "text"], *([None, *row] for row in EXPECTED)]),
    "workbook with a wrong size": with_part_changed(
        workbook([HEADER, *EXPECTED]), "sheet1.xml", lambda xml: xml.replace(b"A1:C3", b"A1:C2")
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    rows = read(SAVED[way])
    assert [(row.image, row.find, row.text) for row in rows] == EXPECTED
    assert not any(row.faults for row in rows)


def test_rows_have_the_numbers_that_a_spreadsheet_shows(read):
    assert [row.number for row in read("Title\n\n" + CLEAN + "\nc.png,a,b")] == [4, 5, 7]


@pytest.mark.parametrize("text", ["¥149", "①②", "★★★→¥9¥8"])
def test_utf8_that_is_also_valid_gbk_is_utf8(read, text):
    assert read(f"image,find,text\r\np0.png,199,{text}\r\np1.png,SALE,NEW")[0].text == text


@pytest.mark.parametrize("text", ["全场包邮", "陶喆演唱会门票"])
def test_gbk_is_read_also_with_a_rare_character(read, text):
    assert read(f"image,find,text\na.png,x,{text}\n".encode("gbk"))[0].text == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Crème brûlée", "cp1252"), ("Café", "cp1252"), ("歡迎光臨本店", "big5"), ("いらっしゃいませ", "shift_jis")],
)
def test_another_encoding_must_be_named(read, text, encoding):
    data = f"image,find,text\na.png,x,{text}\n".encode(encoding)
    with pytest.raises(FluxError, match="--encoding"):
        read(data)
    assert read(data, encoding)[0].text == text


def test_a_formula_error_saved_into_a_csv_is_a_fault_of_its_row(read):
    sound, broken = read("image,find,text\na.png,x,#1\nb.png,x,#N/A")
    assert not sound.faults and "#N/A, a formula's error" in broken.faults[0]
    assert not read(workbook([["image", "find", "text"], ["a.png", "x", "#N/A"]], as_text))[0].faults


def test_a_note_in_a_column_without_a_name_has_its_cure(read):
    assert "name" in read("image,find,text,\na.png,x,y,ask Mei")[0].faults[0]


def test_a_table_that_another_program_holds_is_not_called_a_wrong_path(read, monkeypatch):
    def refusing(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "read_bytes", refusing)
    with pytest.raises(FluxError, match="close it"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "image and text"),
        ("picture,words\na,b", "image and text"),
        ("image,text\na,b", "where the text goes"),
        ("image,find,text\n", "no rows"),
        ("image,find,text,Text\na,b,c,d", "two columns named text"),
        ("image,find,text,ouput\na,b,c,d", "looks like output"),
        ('image,find,text\na,b,"open\nc,d,e', "Row 2 is not valid CSV"),
        (b"\xd0\xcf\x11\xe0 and so on", "old XLS"),
        (b"PK\x03\x04 and so on", "not a readable XLSX"),
        (workbook([HEADER, EXPECTED[0]], lambda sheet: sheet.parent.copy_worksheet(sheet)), "each hold a table"),
        (workbook([HEADER, EXPECTED[0]], hide), "visible sheet"),
        (CLEAN.encode("ascii", "ignore").decode().encode("utf-16-le"), "not plain text"),
    ],
    ids=range(12),
)
def test_an_unusable_table_is_refused_with_its_cause(read, data, cause):
    with pytest.raises(FluxError, match=cause):
        read(data)


def test_a_text_is_not_cut_or_lost_by_a_wrong_count_of_cells(read):
    long, short = read("image,find,text\na.png,x,1,299\na.png,x")
    assert "more cells" in long.faults[0]
    assert "ends before the text" in short.faults[0]


@pytest.mark.parametrize(
    ("value", "code", "look"),
    [
        (9.9, "00.00", "09.90"),
        (149, "General", "149"),
        (1500.0, "General", "1500"),
        (0.1 + 0.2, "General", "0.3"),
        (6901234567890, "General", "6901234567890"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (1234567.5, "#,##0", "1,234,568"),
        (0.155, "0.0%", "15.5%"),
        (1299, '"¥"#,##0.00;"¥"\\-#,##0.00', "¥1,299.00"),
        (-5, "0.0_);[Red]\\(0.0\\)", "(5.0)"),
        (-5, "0.0", "-5.0"),
        (19, "#,##0.00\\ [$€-407]", "19.00 €"),
        (19, openpyxl.styles.numbers.BUILTIN_FORMATS[44], "$19.00"),
        (8, '0"折"', "8折"),
        (7, "@", "7"),
        ("09.90", '"¥"@', "¥09.90"),
        (True, "General", "TRUE"),
        (datetime.datetime(2027, 3, 8), 'yyyy"年"m"月"d"日";@', "2027年3月8日"),
        (datetime.datetime(2027, 3, 8, 9, 5), "dd/mm/yy h:mm", "08/03/27 9:05"),
    ],
)
def test_a_value_reads_as_its_cell_shows_it(read, value, code, look):
    data = workbook([HEADER, ["a.png", "x", value]], lambda sheet: setattr(sheet["C2"], "number_format", code))
    assert read(data)[0].text == look


@pytest.mark.parametrize(
    ("value", "code", "cause"),
    [
        (datetime.date(2027, 3, 8), "mm-dd-yy", "depends on the computer"),
        (datetime.date(2027, 3, 8), "d mmmm", "depends on the computer"),
        (1.5, "# ?/?", "cannot follow"),
        (1500, "0.0E+00", "cannot follow"),
        (1500, "[DBNum1]General", "cannot follow"),
        (10**17, "General", "15 digits"),
        ("#N/A", "General", "shows the error"),
        ("=A1", "General", "never calculated"),
    ],
)
def test_a_cell_whose_look_is_not_certain_is_a_fault_of_its_row(read, value, code, cause):
    data = workbook([HEADER, ["a.png", "x", value]], lambda sheet: setattr(sheet["C2"], "number_format", code))
    assert cause in read(data)[0].faults[0]


def test_a_chinese_builtin_date_does_not_pass_for_its_serial_number(read):
    data = workbook([HEADER, ["a.png", "x", 46454]], lambda sheet: setattr(sheet["C2"], "number_format", "0.00"))
    assert read(with_part_changed(data, "styles.xml", lambda xml: xml.replace(b'numFmtId="2"', b'numFmtId="31"')))[
        0
    ].faults


def test_a_merged_cell_holds_for_each_of_its_rows(read):
    data = workbook([HEADER, ["a.png", "x", "new"], ["b.png", "y"]], lambda sheet: sheet.merge_cells("C2:C3"))
    assert [row.text for row in read(data)] == ["new", "new"]


def test_too_many_rows_are_refused_before_they_are_parsed(read, monkeypatch):
    count = limits.TABLE_ROWS.most + 1
    with pytest.raises(FluxError, match=f"{count:,} rows in a table"):
        read("image,find,text\n" + "a.png,x,y\n" * count)
    rows = b"<row><c><v>1</v></c></row>" * count + b"</sheetData>"
    data = with_part_changed(workbook([HEADER]), "sheet1.xml", lambda xml: xml.replace(b"</sheetData>", rows))
    monkeypatch.delattr(openpyxl, "load_workbook")
    with pytest.raises(FluxError, match=f"{count:,} rows in a table"):
        read(data)


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randrange(4)] = rng.choice([b"", b'"', b",", b"\n", b"\0", b"9", rng.randbytes(2)])
    return bytes(data)


def test_damaged_tables_are_read_or_refused(read):
    rng, refused = random.Random(0), 0
    samples = [data.encode() if isinstance(data, str) else data for data in SAVED.values()]
    damaged = [mutated(rng, rng.choice(samples)) for _ in range(700)]
    damaged += [with_part_changed(SAVED["workbook"], "sheet1.xml", lambda xml: mutated(rng, xml)) for _ in range(100)]
    for data in damaged:
        try:
            assert read(data)
        except FluxError:
            refused += 1
    assert 0 < refused < len(damaged)


def test_fuzzed_number_formats_are_shown_or_refused():
    rng, refused = random.Random(0), 0
    pieces = [*'0#?,.;%"\\_*[]@Eymdhs/ ¥', "General", "[Red]", "[$¥-804]"]
    values = [0, -1.5, 1e-9, 1e300, float("nan"), "text", datetime.time(9), datetime.datetime(2027, 1, 1)]
    for _ in range(5000):
        try:
            assert isinstance(shown(rng.choice(values), "".join(rng.choices(pieces, k=rng.randrange(7)))), str)
        except FluxError:
            refused += 1
    assert 0 < refused < 5000
