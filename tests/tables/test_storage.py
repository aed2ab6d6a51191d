import os
import pickle

import pytest

from lakewright.errors import ContractError
from lakewright.storage import Folder
from lakewright.stores import delta_options


def test_listing_follows_links_but_not_in_circles(tmp_path):
    (tmp_path / "landing/a").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/x.csv").write_text("abc")
    links = {"file": "../elsewhere/x.csv", "folder": "../elsewhere", "a/up": "..", "broken": "nothing", "self": "self"}
    for name, target in links.items():
        (tmp_path / "landing" / name).symlink_to(target)
    os.mkfifo(tmp_path / "landing/pipe")
    folder = Folder(str(tmp_path / "landing"))
    assert sorted(folder.list()) == [folder.stat("file"), folder.stat("folder/x.csv")]
    assert [file.size for file in folder.list("folder")] == [3]
    assert folder.list("missing") == folder.list("file") == []


def test_a_file_that_vanishes_during_a_listing_is_left_out(tmp_path, monkeypatch):
    folder, scandir = Folder(str(tmp_path)), os.scandir
    for name in "ab":
        folder.write(name, b"x")

    class Vanishing(list):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            folder.delete("a")

    monkeypatch.setattr(os, "scandir", lambda path: Vanishing(scandir(path)))
    assert [file.path for file in folder.list()] == ["b"]


def test_a_failed_write_leaves_no_file(tmp_path):
    folder = Folder(str(tmp_path))
    with pytest.raises(ZeroDivisionError), folder.create("a/b") as file:
        file.write(b"x" * (1 // 0))
    assert folder.list() == []


@pytest.mark.parametrize(
    ("root", "location", "relative"),
    [
        ("/lake/t", "file:/lake/t/a b", "a b"),
        ("/lake/t", "file:///lake/t/a", "a"),
        ("/lake/t", "/lake/t2/a", "/lake/t2/a"),
        ("s3://b/t", "s3a://b/t/a", "a"),
        ("s3://b/t", "s3://c/t/a", "s3://c/t/a"),
        ("abfss://c@x.dfs.core.windows.net/t", "abfs://c/t/a", "a"),
    ],
)
def test_any_spelling_of_a_location_is_the_same_file(root, location, relative):
    assert Folder(root).relative(location) == relative


def test_a_folder_pickles_and_hides_its_options():
    folder = Folder("s3://b", {"aws_secret_access_key": "made-up"})
    assert pickle.loads(pickle.dumps(folder)) == folder
    assert "made-up" not in repr(folder)


def test_options_that_defeat_conditional_put_and_unknown_stores_are_refused():
    with pytest.raises(ContractError, match="conditional put"):
        delta_options("s3://b", {"AWS_S3_ALLOW_UNSAFE_RENAME": "true"})
    with pytest.raises(ContractError, match="not a supported store"):
        Folder("ftp://127.0.0.1/a").list()
