import pytest

from geochange.config.table import read_table
from geochange.errors import InputError

SAVED = {
    "plain": ("name,file\n007,a b.tif\n", 2),
    "excel": ("\ufeffName;File;;\r\n007;a b.tif;;\r\n;;;\r\n", 2),
    "tabs": ("name\tfile\n007\ta b.tif", 2),
    "typed": ('name, file\n\n 007 , "a b.tif"\n', 3),
    "titled": ("sep=;\nMy pairs, 2024\n\nname;file\n007;a b.tif\nname;file\n", 5),
    "old mac": ("file,name\ra b.tif,007\r", 2),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_it_is_saved(tmp_path, form):
    text, line = SAVED[form]
    (tmp_path / "t.csv").write_bytes(text.encode())
    (row,) = read_table(tmp_path / "t.csv", ["name"])
    assert (row.line, row.cells) == (line, {"name": "007", "file": "a b.tif"})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "t.csv:1: there is no column named name or file"),
        (b"name,path\na,b\n", "t.csv:1: there is no column named file"),
        (b"name,file,Name\n", "t.csv:1: the column 'name' appears twice"),
        (b"name,file\na,b\nc,1,5\n", "t.csv:3: this row has more cells"),
        (b'name,file\na,"b\nc,d\n', "t.csv:2: this row is not valid CSV"),
        (b"\0\0\x81", "t.csv:1: this is not UTF-8"),
        (b"PK\3\4\0\0\x81", "t.csv:1: this is a workbook"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, data, message):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", ["name", "file"])
