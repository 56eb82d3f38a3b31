from tests.support.data import DATA, two_blobs
from tests.support.server import problem

ROWS = {"points": two_blobs().tolist(), "n_components": 2}
CSV = {"content": (DATA / "faithful.csv").read_bytes(), "headers": {"Content-Type": "text/csv"}}


def test_a_file_trains_with_options_in_the_query(server):
    response = server.http.post("/v1/models/from-csv/train?n_components=2,3&wait=100", **CSV)
    assert response.status_code == 201
    assert response.json()["model"] == server.http.get("/v1/models/from-csv").json()
    assert response.json()["model"]["features"] == ["eruptions", "waiting"]


def test_a_dry_run_previews_and_stores_nothing(server):
    response = server.http.post("/v1/models/previewed/train?dry_run=true&wait=100", **CSV)
    assert (response.status_code, response.json()["n_rows"]) == (200, 272)
    problem(server.http.get("/v1/models/previewed"), 404)


def test_a_job_that_is_still_going_can_be_followed(server):
    response = server.http.post("/v1/models/followed/train?wait=0", json=ROWS)
    assert response.status_code == 202
    job = server.http.get(response.headers["location"], params={"wait": 100}).json()
    assert job["status"] == "succeeded"
    listed = server.http.get("/v1/jobs?name=followed&status=succeeded").json()["items"]
    assert [item["id"] for item in listed] == [job["id"]]


def test_a_job_can_be_cancelled(server):
    endless = ROWS | {"tol": 0, "max_iter": 900_000, "n_components": 20, "accelerate": False}
    location = server.http.post("/v1/models/unending/train?wait=0", json=endless).headers[
        "location"
    ]
    assert server.http.delete(location).json()["status"] == "cancelled"


def test_rows_that_cannot_be_fitted_get_a_422_with_the_place_and_the_job(server):
    body = '{"points": [[1, 2], [3, Infinity]]}'
    fault = problem(server.http.post("/v1/models/unfit/train?wait=100", content=body), 422)
    assert (fault["row"], fault["column"]) == (1, "x1")
    assert server.http.get(f"/v1/jobs/{fault['job']}").json()["status"] == "failed"


def test_a_retried_update_counts_once(server):
    server.train("updated", two_blobs(), n_components=2)
    batch = {"json": {"points": two_blobs(seed=1).tolist()}, "headers": {"Idempotency-Key": "b1"}}
    jobs = [server.http.post("/v1/models/updated/update?wait=100", **batch) for _ in range(2)]
    assert [job.json()["model"]["version"] for job in jobs] == [2, 2]
