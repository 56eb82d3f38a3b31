"""The pages as a person uses them, in headless Chromium."""

import csv

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.data import DATA, faithful, two_blobs

FAITHFUL = (DATA / "faithful.csv").read_text()
PATIENT = 60_000  # milliseconds


def choose(page, text, name="rows.csv"):
    page.set_input_files("[name=file]", {"name": name, "mimeType": "", "buffer": text.encode()})


def train(page, name, text, button="Train", **options):
    page.goto("/")
    page.fill("[name=name]", name)
    choose(page, text)
    page.click("summary")
    for option, value in options.items():
        page.fill(f"[name={option}]", value)
    page.get_by_role("button", name=button).click()
    expect(page.locator("h1")).to_contain_text(name, timeout=PATIENT)
    expect(page.locator("h1 .succeeded, h1 .failed")).to_be_visible(timeout=PATIENT)


def drawn_plots(page):
    page.wait_for_load_state()
    return page.evaluate("[...document.images].filter(image => image.naturalWidth).length")


def test_train_a_file_read_the_model_and_see_why_rows_are_flagged(page):
    train(page, "geyser", FAITHFUL, n_components="1,2")
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="geyser").click()
    expect(page.locator("#components tr")).to_contain_text(["Weight", "35.6%", "64.4%"])
    assert drawn_plots(page) == 6

    choose(page, "id,Waiting,eruptions\n001,79,3.6\n002,75,0.2\n003,200,4.4\n")
    page.fill("[name=id_column]", "id")
    page.get_by_role("button", name="Show flagged rows").click()
    rows = page.locator("#flagged tr:has(td)")
    expect(rows).to_contain_text(["003", "002"])
    expect(rows).to_contain_text(["waiting is 200", "eruptions is 0.2"])
    expect(rows).to_have_count(2)


def test_names_stay_text_in_pages_and_downloads(page):
    script, levels = "<script>alert(1)</script>", ["=1+1", "<img src=x>"]
    lines = [f"{x},{y},{levels[int(x > 4)]}" for x, y in two_blobs(60)]
    header = f"{script},$x^$,<b>kind</b>"
    train(page, "names", "\n".join([header, *lines]))
    page.goto("/models/names")
    expect(page.locator("#components th")).to_contain_text(header.split(","))
    expect(page.locator("#components")).to_contain_text("<img src=x>")
    assert drawn_plots(page) == 7

    odd = f"id,{header}\n=2+2,90,0,=1+1\n<i>a</i>,0,0,<u>new</u>\n"
    choose(page, odd, name="<s>.csv")
    page.fill("[name=id_column]", "id")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download scores").click()
    first, _ = csv.DictReader(download.value.path().read_text().splitlines())
    assert (first["id"], first["is_anomaly"]) == ("'=2+2", "true")

    page.fill("[name=false_alarm_rate]", "0.2")
    page.get_by_role("button", name="Show flagged rows").click()
    expect(page.locator("#flagged tr:has(td)")).to_contain_text([f"{script} is 90", "<u>new</u>"])
    expect(page.locator("h1")).to_contain_text("<s>.csv")
    expect(page.locator("script, img, i, u, s")).to_have_count(0)


def test_a_version_that_is_held_back_says_why_and_can_be_made_live(page, site):
    site.train("held", faithful(), features=["eruptions", "waiting"])
    train(page, "held", FAITHFUL, ignore="waiting")
    expect(page.locator(".warning").first).to_contain_text("Held back")
    page.get_by_role("link", name="versions").click()
    page.get_by_role("button", name="Make live").click()
    expect(page.locator("tr:has(.badge)")).to_contain_text("Version 2")
    assert site.http.get("/v1/models/held").json()["features"] == ["eruptions"]

    page.get_by_role("link", name="Version 2").click()
    expect(page.get_by_role("row", name="waiting")).to_contain_text("ignore")
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("row", name="held back")).to_contain_text("succeeded")


def test_a_preview_shows_the_columns_and_trains_nothing(page, site):
    lines = [f"order-{i},{x}" for i, x in enumerate(faithful()[:, 0])]
    train(page, "preview", "\n".join(["order,length", *lines]), button="Preview columns")
    expect(page.locator("tr:has(td)")).to_contain_text(["lengthnumeric", "orderidentifier"])
    assert site.http.get("/v1/models/preview").status_code == 404


def test_a_file_that_cannot_be_used_gets_its_cause(page, site):
    train(page, "bad", FAITHFUL + "3.5,soon\n", categorical="nothing")
    expect(page.locator(".note.failed")).to_contain_text("nothing")

    site.train("strict", faithful(), features=["eruptions", "waiting"])
    page.goto("/models/strict")
    choose(page, "eruptions,waiting\n3.6,79\n1.8,soon\n")
    page.get_by_role("button", name="Show flagged rows").click()
    expect(page.locator(".note.failed")).to_contain_text("soon")


def test_a_running_job_can_be_cancelled(page, site):
    slow = {"points": two_blobs(2000).tolist(), "n_components": 30, "tol": 0, "max_iter": 10**6}
    job = site.http.post("/v1/models/slow/train?wait=0", json=slow).json()
    page.goto(f"/jobs/{job['id']}")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 .badge")).to_have_text("cancelled")


def test_a_wide_model_draws_only_the_plots_in_view(page, site):
    site.train("wide", np.random.default_rng(0).normal(size=(200, 40)), n_components=1)
    page.goto("/models/wide")
    assert drawn_plots(page) == 9
    page.select_option("[name=x]", "x38")
    page.select_option("[name=y]", "x39")
    page.get_by_role("button", name="Show", exact=True).click()
    expect(page.locator("img[src$='boundary.svg?x=38&y=39']")).to_be_visible()


@pytest.mark.parametrize("path", ["/", "/jobs", "/models/a", "/models/a/versions/1/trace.svg"])
def test_pages_need_the_full_key(site, path):
    anonymous = site.http.get(path, headers={"Authorization": ""})
    assert anonymous.status_code == 401
    assert anonymous.headers["www-authenticate"].startswith("Basic")
    assert site.http.get(path, auth=("", "weak")).status_code == 403


def test_a_form_of_another_site_is_refused(site):
    form = {"data": {"name": "forged"}, "files": {"file": ("rows.csv", FAITHFUL)}}
    response = site.http.post("/train", headers={"Origin": "http://other.example"}, **form)
    assert response.status_code == 403
    assert site.http.get("/v1/jobs?name=forged").json()["items"] == []
