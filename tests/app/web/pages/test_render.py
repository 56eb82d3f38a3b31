import subprocess
import sys

import pytest

from app.usecases.formatting import number

ROWS = {"file": ("rows.csv", "eruptions,waiting\n3.6,79\n")}


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (2.036388, 0, "2.036"),
        (2000.0, 0, "2,000"),
        (1.7e9 + 20.44, 40, "1,700,000,020.4"),
        (9e-10, 3, "0"),
        (9e-10, 0, "9e-10"),
        (-1e300, 1, "-1e+300"),
    ],
)
def test_numbers_keep_the_digits_that_matter(value, spread, text):
    assert number(value, spread) == text


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("GET /models/absent", {}, 404, "absent"),
        ("GET /models/absent/versions", {}, 404, "absent"),
        ("GET /models/<b>", {}, 422, "&lt;b&gt;"),
        ("GET /jobs/0", {}, 404, "no job"),
        ("GET /jobs?after=x", {}, 422, "after"),
        ("GET /models/geyser/versions/1/feature.svg?x=2", {}, 422, "from 0 to 1"),
        ("GET /models/geyser/versions/1/pie.svg", {}, 422, "kind"),
        ("POST /models/geyser/promote", {"data": {"version": 9}}, 404, "9"),
        ("POST /models/geyser/score", {"json": {}}, 422, "Choose a file"),
        ("POST /models/geyser/score", {"files": ROWS, "data": {"colour": 1}}, 422, "colour"),
        ("POST /train", {"files": ROWS}, 422, "model name"),
        ("POST /train", {"files": ROWS, "data": {"name": "a", "seed": "x"}}, 422, "seed"),
        ("POST /train", {"headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
    ],
)
def test_an_error_is_a_page_with_its_cause(server, geyser, request_line, body, status, cause):
    response = server.http.request(*request_line.split(), **body)
    assert response.status_code == status
    assert response.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert cause in response.text


def test_a_file_without_anomalies_says_so(server, geyser):
    assert (
        "No row is flagged"
        in server.http.post("/models/geyser/score", files=ROWS, follow_redirects=True).text
    )


def test_a_flagged_row_without_values_says_so(server, geyser):
    rows = {"file": ("rows.csv", "eruptions,waiting\n,\n3.6,79\n")}
    results = server.http.post("/models/geyser/score", files=rows, follow_redirects=True)
    assert "The row is without any value" in results.text


def test_the_service_starts_without_matplotlib():
    code = "import sys, app.web.application; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
