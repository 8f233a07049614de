import pytest

import goldenstore
from goldenstore.files.private_paths import without_folders


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('File "/home/an author/secret/kernel.py", line 3, in add', 'File "kernel.py", line 3, in add'),
        ('File "/opt/env/lib/python3.10/site-packages/torch/_ops.py", line 1', 'File "torch/_ops.py", line 1'),
        (f'File "{goldenstore.__file__}", line 1', 'File "goldenstore/__init__.py", line 1'),
        ("No such file or directory: '../../secret/table.bin'", "No such file or directory: 'table.bin'"),
        ("failed at /data/secret/add.cpp:12, see ~/secret/log.txt", "failed at add.cpp:12, see log.txt"),
        ("[FILE:/data/secret/add.cpp] (file:///data/secret/a.so)", "[FILE:add.cpp] (a.so)"),
    ],
)
def test_folders_are_removed(text, wanted):
    assert without_folders(text) == wanted
    assert without_folders(wanted) == wanted


@pytest.mark.parametrize(
    "text",
    ["a / b, 1/2 and (a+b)/c/d", "add/cases[n=1]/out", "see https://pytorch.org/docs/a.html", "open /dev/davinci0"],
)
def test_other_slashes_stay(text):
    assert without_folders(text) == text


def test_a_relative_path_and_a_folder_with_a_space(tmp_path, monkeypatch):
    folder = tmp_path / "an author" / "work"
    (folder / "secret").mkdir(parents=True)
    (folder / "secret" / "table.bin").touch()
    monkeypatch.chdir(folder)
    assert without_folders(f"secret/table.bin is not {folder}/secret/other.bin") == "table.bin is not other.bin"
