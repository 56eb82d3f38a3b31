"""`source` through a real service, S3 server and Dask cluster."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest

import gmm
from tests.support import jobs
from tests.support.agreement import TEXTBOOK, assert_agree, sorted_rows
from tests.support.backends import S3
from tests.support.cluster import Cluster
from tests.support.server import GMM_SERVE, Server, problem, wait_for

ROWS = sorted_rows()
ENDLESS = TEXTBOOK | {"source": "rows", "max_iter": 1_000_000}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    (root / "rows").mkdir()
    for at, part in enumerate(pl.DataFrame(ROWS).iter_slices(20_000)):
        write, suffix = (part.write_csv, "csv") if at % 2 else (part.write_parquet, "parquet")
        write(root / f"rows/{at}.{suffix}")
    (root / "broken.csv").write_text("x,y\n1.5,2\n2.5,3\n3.5,oops\n4.5,5\n")
    return root


@pytest.fixture(scope="module")
def s3(root):
    with S3() as s3:
        for path in root.rglob("*.*"):
            url = f"{s3.environment['AWS_ENDPOINT_URL']}/models/data/{path.relative_to(root)}"
            headers = {"x-amz-acl": "public-read"}
            httpx.put(url, content=path.read_bytes(), headers=headers, trust_env=False)
        yield s3


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3):
    with Cluster(tmp_path_factory.mktemp("dask"), **s3.environment) as running:
        yield running


def serve(tmp_path_factory, root, s3, **environment):
    folder, roots = tmp_path_factory.mktemp("server"), f"{root},s3://models/data"
    environment |= s3.environment | {"TMPDIR": tmp_path_factory.mktemp("spill")}
    with Server(folder, GMM_DATA_ROOTS=roots, **environment) as running:
        yield running


@pytest.fixture(scope="module")
def streaming(tmp_path_factory, root, s3):
    yield from serve(tmp_path_factory, root, s3)


@pytest.fixture(scope="module")
def distributed(tmp_path_factory, root, s3, cluster):
    yield from serve(tmp_path_factory, root, s3, GMM_DASK_SCHEDULER=cluster.address)


@pytest.fixture(params=["streaming", "distributed"])
def service(request):
    return request.getfixturevalue(request.param)


def train(service, name, status=201, **body):
    response = service.http.post(f"/v1/models/{name}/train?wait=150", json=body)
    assert response.status_code == status, response.text
    return response.json()


@cache
def in_memory(**options):
    return dict(gmm.Detector.fit(ROWS, **TEXTBOOK | options).describe())


def iterating(service, id):
    wait_for(lambda: jobs.job(service, id)["progress"]["stage"] == "fit")


def spills(service):
    """The nameless files that the trainer holds open."""
    (trainer,), targets = wait_for(lambda: jobs.trainers(service)), []
    for descriptor in Path(f"/proc/{trainer.pid}/fd").glob("*"):
        with suppress(FileNotFoundError):
            targets.append(descriptor.readlink())
    return [x for x in targets if x.is_relative_to(service.environment["TMPDIR"])]


@pytest.mark.parametrize("source", ["rows", "s3://models/data/rows", ["s3://models/data/r*/?.*"]])
def test_a_source_fits_as_in_memory(service, source):
    job = train(service, "same", source=source, **TEXTBOOK)
    assert_agree(job["model"], in_memory())
    assert job["promoted"]
    assert not spills(service)


def test_sorted_files_are_searched_on_a_fair_sample(streaming):
    command = [GMM_SERVE[0], "train", "sorted", "--source", "rows", "--n-components", "3"]
    subprocess.run(command, env=os.environ | {"GMM_URL": streaming.url}, check=True)
    weights = streaming.http.get("/v1/models/sorted").json()["weights"]
    np.testing.assert_allclose(weights, [0.5, 0.25, 0.25], atol=0.01)


def test_dry_run(service):
    preview = train(service, "dry", 200, source="rows", dry_run=True, ignore=["column_0"])
    assert preview["n_rows"] == len(ROWS)
    assert [x["missing"] for x in preview["columns"]] == [np.isnan(ROWS).sum(), 0]


@pytest.mark.parametrize("source", ["broken.csv", "s3://models/data/broken.csv"])
def test_a_fault_names_its_file_and_row(service, cluster, source):
    error = train(service, "broken", 422, source=source)
    assert error["detail"].startswith(f"file '{source}': line 4, row 2, column 'y'")
    assert (error["row"], error["column"]) == (2, "y")
    assert "oops" not in service.log + (cluster.folder / "worker.log").read_text()


def test_refusals(server, streaming, root):
    for service, source in (server, str(root)), (streaming, str(root.parent)):
        response = service.http.post("/v1/models/refused/train?wait=0", json={"source": source})
        assert "GMM_DATA_ROOTS" in problem(response, 403)["detail"]
    (root / "linked").mkdir()
    (root / "linked/a.csv").symlink_to(streaming.folder / "server.log")
    train(streaming, "refused", 403, source="linked")
    train(streaming, "refused", 422, source="s3://models/data/absent")
    train(streaming, "refused", 422, source="rows", points=[1, 2, 3])


def test_spills_go_with_a_job_that_fails_or_is_cancelled(streaming):
    train(streaming, "failed", 422, source="rows", transform={"absent": "log"})
    assert not spills(streaming)
    iterating(streaming, id := jobs.submit(streaming, "endless", ENDLESS))
    assert spills(streaming)
    assert not list(Path(streaming.environment["TMPDIR"]).iterdir())
    streaming.http.delete(f"/v1/jobs/{id}")
    wait_for(lambda: not spills(streaming))


def test_a_job_outlives_a_worker(distributed, cluster):
    id = jobs.submit(distributed, "killed", ENDLESS | {"max_iter": 100})
    iterating(distributed, id)
    with jobs.trainer_paused(distributed):
        assert all(cluster.client.has_what().values())
        assert not spills(distributed)
        cluster.kill_worker()
    job = jobs.ended(distributed, id)
    assert job["attempts"] == 1
    assert_agree(job["model"], in_memory(max_iter=100))
    wait_for(lambda: not cluster.n_tasks())
