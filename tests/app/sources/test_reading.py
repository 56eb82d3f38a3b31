import gzip
import socket
import tempfile

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pytest

import gmm
from app import tables
from app.errors import UnavailableError
from app.settings import Settings
from app.sources import chunks, cluster, reading, sampling
from app.tables import parquet
from gmm.data import partitions
from gmm.data.options import ColumnOptions
from gmm.data.rows import Rows


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 2**14)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 2**15)
    monkeypatch.setattr(reading, "MOST_ROWS", 450)


def opened(folder, **options):
    settings = Settings(data_roots=[str(folder)], max_rows=10)  # a limit on uploads only
    return reading.read([str(folder)], tables.TableOptions(**options), settings, ColumnOptions())


def read(folder, **options):
    with opened(folder, **options) as source:
        return source, Rows.concatenate(list(source.points.map(lambda rows: rows)))


def export(n=3000):
    """Sorted by region, so that no one file shows every level."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "line": np.arange(n),
            "customer_id": [f"{x:06}" for x in rng.integers(0, 300, n)],
            "note": [f'said "no", then\nleft at {x}' for x in range(n)],
            "amount": rng.normal(50, 9, n).round(2),
            "late": pl.Series(rng.normal(size=n).round(3)).scatter(range(n // 2), None),
            "region": np.repeat(["DE", "NA", "US"], n // 3),
            "device": rng.choice(["Phone", "phone", "Desktop", "N/A"], n, p=[0.2, 0.4, 0.3, 0.1]),
            "times": rng.integers(0, 4, n),
        }
    )


WRITERS = {
    "csv": lambda frame, path: frame.write_csv(path),
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t", line_terminator="\r\n"),
    "de.csv": lambda frame, path: path.write_text(
        "\ufeffExport\n\n" + frame.write_csv(separator=";", decimal_comma=True)
    ),
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=200),
    "one-group.parquet": lambda frame, path: frame.write_parquet(path, row_group_size=10**6),
}


@pytest.mark.parametrize("kinds", [*([kind] * 2 for kind in WRITERS), list(WRITERS)], ids=str)
def test_files_read_as_their_upload_would(tmp_path, kinds):
    frame = export()
    for at, part in enumerate(frame.iter_slices(len(frame) // len(kinds))):
        WRITERS[kinds[at]](
            part.select(part.columns[:: -1 if at else 1]), tmp_path / f"{at}.{kinds[at]}"
        )
    options = {"weight_column": "times", "group_column": "customer_id"}
    upload = tables.read(frame.write_csv().encode(), tables.CSV, query=options).training()

    source, rows = read(tmp_path, **options)
    assert source.preview().model_copy(update={"skipped": []}) == upload.preview()
    assert len(source.skipped) == 2 * kinds.count("de.csv")
    assert source.schema.levels == {"region": ("DE", "NA", "US"), "device": ("Desktop", "phone")}
    np.testing.assert_array_equal(rows.values, upload.points)
    np.testing.assert_array_equal(rows.weights, upload.sample_weight)
    assert len(set(zip(rows.groups, upload.groups, strict=True))) == len(set(rows.groups)) == 300


def test_a_small_sample_finds_the_roles_and_every_row_counts_for_levels(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_CELLS", 1)
    monkeypatch.setattr(partitions, "SAMPLE_CELLS", 1)
    frame = export(45_000).drop("note")
    frame[1500, "region"] = "FR"
    frame.write_parquet(tmp_path / "all.parquet", row_group_size=1000)
    source, _ = read(tmp_path)
    assert source.preview().features == ["amount", "late", "region", "device", "times"]
    assert source.schema.levels["region"] == ("DE", "FR", "NA", "US")
    assert source.ignored_columns[0] == tables.IgnoredColumn(name="line", reason="row counter")


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("sampled", [True, False])
def test_a_fault_names_its_file_and_row(tmp_path, monkeypatch, kind, sampled):
    if not sampled:
        monkeypatch.setattr(partitions, "SAMPLE_CELLS", 1)
        monkeypatch.setattr(partitions, "FEWEST_SAMPLE_ROWS", 50)
    frame = export().select("note", "region", pl.col("times").cast(pl.String))
    WRITERS[kind](frame, tmp_path / f"a.{kind}")
    frame[2717, "times"] = "many"
    WRITERS[kind](frame, tmp_path / f"b.{kind}")
    with pytest.raises(
        gmm.DataError, match=f"b.{kind}': .*row 2717, column 'times': 'many'"
    ) as info:
        read(tmp_path)
    assert (info.value.row, info.value.column) == (2717, "times")
    assert info.value.line == (None if "parquet" in kind else 2 * 2717 + 2 + 2 * ("de" in kind))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x,y\n" + b"1.5,2\n" * 9000 + b"3\n", "row 9000, column 'y': the row ends"),
        (b"x,z\n1,2\n", "column 'y' is absent"),
        (b"x,y\n1,inf\n", "row 0, column 'y': infinity"),
        (b"x,y\n\xff\xfe", "not UTF-8"),
        (b"x,y\n1," + b"2" * 2**15, "line 2 is longer"),
        (b"PAR1 and no more", "not a usable Parquet file"),
        (gzip.compress(b"x,y\n1,2\n")[:-9], "cannot be read"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named(tmp_path, content, message):
    (tmp_path / "a.csv").write_text("x,y\n1.5,2.5\n3.5,1\n")
    (tmp_path / "b.csv").write_bytes(content)
    with pytest.raises(gmm.DataError, match=f"b.csv'.*{message}"):
        read(tmp_path)


def test_files_without_rows_are_passed_over(tmp_path):
    (tmp_path / "a.csv").touch()
    (tmp_path / "b.csv").write_text("x,y\n")
    pl.DataFrame(schema={"x": float, "y": float}).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(gmm.DataError, match="no rows"):
        read(tmp_path)
    (tmp_path / "d.csv").write_text("Y,x,extra\n1.5,2.5,7\n3.5,1,7" + "\n" * 2**15)
    source, rows = read(tmp_path)
    assert rows.values.tolist() == [[2.5, 1.5], [1, 3.5]]
    assert [column.name for column in source.ignored_columns] == ["extra"]


def test_no_header_and_quotes_that_are_text(tmp_path):
    sizes = np.random.default_rng(0).normal(size=9000).round(3)
    lines = [f"{x}," + ('5" pipe' if at == 4000 else "rod") for at, x in enumerate(sizes)]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    source, rows = read(tmp_path, features=["size", "kind"])
    assert source.schema.levels == {"kind": ('5" pipe', "rod")}
    np.testing.assert_array_equal(rows.values[:, 0], sizes)


def test_too_many_levels_across_files(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_CELLS", 1)
    for at in range(3):
        codes = np.arange(400 * at, 400 * (at + 1))
        pl.DataFrame({"code": codes}).write_parquet(tmp_path / f"{at}.parquet")
    with pytest.raises(gmm.DataError, match="limit of 1,000 distinct"):
        read(tmp_path, categorical=["code"])


def test_one_huge_row_group_is_parsed_once_and_never_whole_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 2**20)
    monkeypatch.setattr(reading, "MOST_ROWS", 2**19)
    monkeypatch.setattr(partitions, "SAMPLE_CELLS", 1)
    values = np.random.default_rng(0).normal(size=(3_000_000, 2))
    path = tmp_path / "a.parquet"
    pl.DataFrame(values).write_parquet(path, row_group_size=len(values), compression="uncompressed")
    decoded, before = [], pa.total_allocated_bytes()

    def stack(columns):
        decoded.append(pa.total_allocated_bytes() - before)
        return gmm.data.table.stack(columns)

    def resident(rows):
        rows.values.sum()
        return sum(x.rss for x in psutil.Process().memory_maps() if str(tmp_path) in x.path)

    monkeypatch.setattr(partitions, "stack", stack)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with opened(tmp_path) as source:
        path.unlink()
        fit = gmm.fit(source.points, n_components=1)
        assert 0 < max(source.points.map(resident)) < values.nbytes / 10
    assert 0 < max(decoded) < values.nbytes / 2
    np.testing.assert_allclose(fit.mixture.means[0], values.mean(axis=0), atol=1e-12)


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UnavailableError, match="GMM_DASK_SCHEDULER"), cluster.connect(address):
            pass


def test_no_room_for_the_rows(tmp_path, monkeypatch):
    export().write_csv(tmp_path / "a.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(UnavailableError, match="TMPDIR"):
        read(tmp_path)


def test_context_columns_read_as_in_an_upload_and_keep_their_order(tmp_path):
    n = 4000
    frame = pl.DataFrame(
        {
            "when": pl.from_epoch(1_700_000_000 + 600 * pl.int_range(n, eager=True)),
            "host": [f"web-{at % 1500}" for at in range(n)],
            "bad": np.arange(n) % 50 == 0,
            "cpu": np.random.default_rng(0).normal(size=n),
        }
    )
    dates = {"datetime_format": "%d/%m/%Y %H:%M:%S"}
    (tmp_path / "a.csv").write_bytes(frame[:2500].write_csv(**dates).encode("utf-16"))
    frame[2500:].write_parquet(tmp_path / "b.parquet", row_group_size=300)
    options = ColumnOptions(time_column="when", entity_column="host", label_column="bad")
    upload = tables.read(frame.write_csv(**dates).encode(), tables.CSV).training(options)
    table, settings = tables.TableOptions(encoding="utf-16"), Settings(data_roots=[str(tmp_path)])
    with reading.read([str(tmp_path)], table, settings, options) as source:
        assert source.schema == upload.schema
        values = np.concatenate(list(source.points.map(lambda rows: rows.values)))
    np.testing.assert_array_equal(values, upload.points)
