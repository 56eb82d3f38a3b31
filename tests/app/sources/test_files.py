import pytest

from app.errors import ForbiddenError
from app.sources import files
from gmm import DataError

NAMES = ["a.csv", "b.parquet", "notes.md", "_SUCCESS", ".a.csv", "2024/c.csv.gz", "2024/05/d.csv"]


@pytest.fixture
def root(tmp_path):
    for name in [*(f"data/{name}" for name in NAMES), "secret.csv", "data-old/secret.csv"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x\n1\n")
    return tmp_path / "data"


def found(root, *sources):
    return [file.location.removeprefix(f"{root}/") for file in files.find(sources, [str(root)])]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a.csv", ["a.csv"]),
        ("notes.md", ["notes.md"]),
        (".", ["2024/05/d.csv", "2024/c.csv.gz", "a.csv", "b.parquet"]),
        ("2024/", ["2024/05/d.csv", "2024/c.csv.gz"]),
        ("*.csv", ["a.csv"]),
        ("[ab].*", ["a.csv", "b.parquet"]),
        ("**/*.csv", ["2024/05/d.csv", "a.csv"]),
        ("20??/05", ["2024/05/d.csv"]),
    ],
)
def test_files_folders_and_globs(root, source, expected):
    assert found(root, f"{root}/{source}") == found(root, source) == expected


def test_a_file_counts_once_however_it_is_reached(root):
    (root / "latest.csv").symlink_to("a.csv")
    (root / "2024/up").symlink_to(root)
    assert sorted(found(root, ".", "a.csv")) == sorted(set(NAMES) - set(NAMES[2:5]))


def test_a_root_may_be_a_link(root):
    (link := root.with_name("mount")).symlink_to(root)
    assert len(files.find([f"{link}/*.csv"], [str(link)])) == 1


def test_without_roots_every_source_is_refused(root):
    with pytest.raises(ForbiddenError, match="set GMM_DATA_ROOTS"):
        files.check([str(root)], [])


@pytest.mark.parametrize(
    "source",
    [
        "../secret.csv",
        "{root}/../secret.csv",
        "{root}/*/../../secret.csv",
        "{root}-old",
        "{root}*",
        "{root.parent}/absent.csv",
        "a.csv\0",
        "/",
        "s3://bucket/data-old/a.csv",
        "s3://bucket/data/../a.csv",
        "s3://bucket-old/data/a.csv",
        "s3://bucket/dat*",
    ],
)
def test_outside_the_roots(root, source):
    with pytest.raises(ForbiddenError):
        files.check([source.format(root=root)], [str(root), "s3://bucket/data/"])


@pytest.mark.parametrize("target", ["secret.csv", "data-old", "absent.csv"])
@pytest.mark.parametrize("source", ["2024/link.csv", ".", "*/*.csv", "**/l*"])
def test_links_cannot_escape(root, source, target):
    (root / "2024/link.csv").symlink_to(root.parent / target)
    with pytest.raises(ForbiddenError, match=r"link\.csv' lies outside"):
        found(root, source)


@pytest.mark.parametrize("source", ["absent.csv", "*.tsv", "a.csv/b", "x" * 5000])
def test_nothing_there(root, source):
    with pytest.raises(DataError, match="source"):
        found(root, source)


def test_a_file_that_is_replaced_after_the_listing_is_not_read(root):
    (file,) = files.find(["a.csv"], [str(root)])
    (root / "a.csv").unlink()
    (root / "a.csv").symlink_to(root.parent / "secret.csv")
    with pytest.raises(DataError, match="changed"):
        file.open()
