"""The pages as a person uses them, in headless Chromium."""

import csv
import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from app import tables
from app.usecases.job_requests import TrainOptions
from tests.support.data import FAITHFUL_FEATURES, faithful, two_blobs
from tests.support.fleet import fleet
from tests.support.jobs import ENDLESS, versions
from tests.support.pages import (
    FAITHFUL,
    PHONE,
    button,
    drawn_plots,
    fits_the_screen,
    skip_plots,
    submit,
    train,
)
from tests.support.proxy import prefixing_proxy
from tests.support.server import UVICORN

PICTURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


@pytest.fixture(scope="module")
def model(site):
    site.train("model", faithful(), features=FAITHFUL_FEATURES, n_components=2)


def downloaded_rows(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download scores").click()
    return list(csv.DictReader(download.value.path().read_text().splitlines()))


def test_train_a_file_read_the_model_and_see_why_rows_are_flagged(page):
    train(page, "geyser", FAITHFUL, n_components="1,2")
    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name="geyser").click()
    expect(page.locator("#components tr")).to_contain_text(["Weight", "35.6%", "64.4%"])
    assert drawn_plots(page) == 6

    rows = "id,Waiting,eruptions\n001,79,3.6\n002,75,0.2\n003,200,4.4\n"
    submit(page, "Show flagged rows", rows, id_column="id", false_alarm_rate="1%")
    page.reload()
    rows = page.locator("#flagged tr:has(td)")
    expect(rows).to_contain_text(["003", "002"])
    expect(rows).to_contain_text(["waiting is 200", "eruptions is 0.2"])
    expect(rows).to_have_count(2)


def test_names_stay_text_in_pages_and_downloads(page):
    script, levels = "<script>alert(1)</script>", ["=1+1", "<img src=x>"]
    lines = [f"{x},{y},{levels[int(x > 4)]}" for x, y in two_blobs(60)]
    header = f"{script},$x^$,<b>kind</b>"
    train(page, "names", "\n".join([header, *lines]), n_components="2")
    page.goto("/models/names")
    expect(page.locator("#components th")).to_contain_text(header.split(","))
    expect(page.locator("#components")).to_contain_text("<img src=x>")

    odd = f"id,{header}\n=2+2,90,0,=1+1\n<i>a</i>,0,0,<u>new</u>\n"
    submit(page, "Show flagged rows", odd, "<s>.csv", id_column="id", false_alarm_rate="0.2")
    expect(page.locator("#flagged tr:has(td)")).to_contain_text([f"{script} is 90", "<u>new</u>"])
    expect(page.locator("h1")).to_contain_text("<s>.csv")
    expect(page.locator("script, img, i, u, s")).to_have_count(0)
    assert downloaded_rows(page)[0]["id"] == "'=2+2"


@pytest.mark.parametrize(
    ("filename", "content", "cause"),
    [
        ("ragged.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9\n", "line 4"),
        ("empty.csv", "", "is empty"),
        ("holiday.png", PICTURE, "no table"),
    ],
)
def test_an_unusable_file_leads_back_to_the_form(page, model, filename, content, cause):
    train(page, "unusable", content, filename=filename, false_alarm_rate="2%")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(f"{filename}.*{cause}"))
    expect(page.get_by_role("alert")).not_to_contain_text(re.compile("JSON|UTF-8"))
    expect(page.locator("[name=name]")).to_have_value("unusable")
    expect(page.locator("[name=false_alarm_rate]")).to_have_value("2%")

    page.goto("/models/model")
    submit(page, "Show flagged rows", content, filename, false_alarm_rate="2%")
    expect(page.get_by_role("alert")).to_contain_text(filename)
    submit(page, "Show flagged rows", FAITHFUL)
    expect(page.locator("dl")).to_contain_text("2%")


def test_the_option_that_a_message_names_is_in_view_and_the_file_is_kept(page, site):
    lines = [f'"5,{900 + 3 * i % 35}",{i % 7}' for i in range(70)]
    train(page, "commas", "\n".join(["amount,items", *lines]))
    expect(page.get_by_role("alert")).to_contain_text("decimal")
    expect(page.locator("[name=decimal]")).to_be_visible()
    for name in {*TrainOptions.model_fields, *tables.TableOptions.model_fields}:
        expect(page.locator(f"[name={name}]")).to_have_count(1)
    submit(page, "Train", decimal=".", n_components="1", transform="amount=none")
    assert site.http.get("/v1/models/commas").json()["means"][0][0] == pytest.approx(5917, abs=1)


def test_roles_are_set_in_the_preview_and_kept_for_retraining(page, site):
    lines = [
        f"order-{i},{x},{y},{i % 3},{'' if i % 4 else 1}" for i, (x, y) in enumerate(faithful())
    ]
    rows = "\n".join(['order,length,"wait, min",shop,tip', *lines])
    train(
        page, "roles", rows, "Preview columns", categorical="Shop", n_components="2", tags="by=me"
    )
    expect(page.get_by_role("row", name="order")).to_contain_text("identifier")
    assert site.http.get("/v1/models/roles").status_code == 404
    page.get_by_label("Role of wait, min").select_option(label="left out")
    page.get_by_label("Role of tip").select_option(label="number")
    submit(page, "Train")

    page.goto("/models/roles")
    expect(page.locator("h1")).to_contain_text(re.compile(r"live\s+by=me"))
    roles = [
        r"length\s*number",
        r"shop\s*category",
        r"tip\s*number\s*75%",
        r"wait, min\s*no feature",
    ]
    expect(page.locator("#columns tr")).to_contain_text([re.compile(role) for role in roles])
    expect(page.locator("#components th", has_text="shop")).to_contain_text("likeliest level")
    expect(page.locator("#set-aside")).to_contain_text("set aside")
    submit(page, "Train", rows)
    first, second = (site.http.get(f"/v1/models/roles@{version}").json() for version in (1, 2))
    for key in ("features", "levels", "n_components", "means"):
        assert first[key] == second[key]


def test_every_flagged_row_is_shown_and_downloaded_with_its_reason(page, model):
    page.set_viewport_size(PHONE)
    page.goto("/models/model")
    rows = ["eruptions,waiting", "3.6,79", *(f"4.4,{200 + i}" for i in range(650))]
    submit(page, "Show flagged rows", "\n".join(rows))
    expect(page.locator("#flagged li")).to_have_count(500)
    assert fits_the_screen(page.locator("#flagged li").first)
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("#flagged li")).to_have_count(150)
    saved = downloaded_rows(page)
    assert [int(row["row"]) for row in saved] == list(range(651))
    assert saved[0]["reasons"] == ""
    assert saved[650]["reasons"].startswith("waiting is 849, expected")


def test_a_version_that_is_held_back_says_why_and_a_rollback_undoes_it(page, site):
    site.train("held", faithful(), features=FAITHFUL_FEATURES)
    train(page, "held", FAITHFUL, ignore="waiting")
    page.get_by_role("link", name="Version 2").click()
    expect(page.locator("h1")).to_contain_text("not live")
    expect(page.locator(".note.warning").first).to_contain_text("Held back")
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Versions").click()
    expect(page.locator("#versions")).to_contain_text("it lacks waiting")
    assert fits_the_screen(button(page, "Make live"))
    button(page, "Make live").click()
    expect(page.locator("#rollout")).to_contain_text("Version 2 is live")
    submit(page, "Roll back to version 1", clicks=2)
    expect(page.locator("#rollout")).to_contain_text("Version 1 is live")
    expect(page.locator("#history tr")).to_contain_text(["rolled back", "set by hand", "trained"])
    assert site.http.post("/v1/models/held/rollback").status_code == 409  # 2 does not return


def test_the_live_version_is_on_the_first_page_of_many(page, site, model):
    export = site.http.get("/v1/models/model/export").content
    for version in range(1, 103):
        site.http.post(f"/v1/models/many/import?promote={version == 1}", content=export)
    page.goto("/models/many/versions")
    expect(page.locator("#rollout")).to_contain_text("Version 1 is live")
    expect(page.locator("#versions a").first).to_have_text("Version 102")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("#versions a")).to_have_text(["Version 2", "Version 1"])


def test_a_double_click_makes_one_version(page, site):
    page.goto("/")
    form = {"name": "twice", "nonce": page.locator("[name=nonce]").input_value()}
    submit(page, "Train", FAITHFUL, clicks=2, name="twice")
    site.http.post("/train", data=form, files={"file": ("rows.csv", FAITHFUL)})  # a slower click
    assert len(site.http.get("/v1/jobs?name=twice").json()["items"]) == 1
    train(page, "twice", FAITHFUL)
    assert versions(site, "twice") == [1, 2]


def test_two_versions_are_evaluated_side_by_side(page, site, model):
    site.train("rival", faithful()[:, :1], features=["eruptions"])
    lines = [
        f"{x},{y + 60 * (i < 20)},{'1' if i < 20 else ''}" for i, (x, y) in enumerate(faithful())
    ]
    page.goto("/models/model")
    submit(page, "Evaluate", "\n".join(["eruptions,waiting,odd", *lines]), other="rival")
    expect(page.get_by_role("alert")).to_contain_text("label_column")
    submit(page, "Evaluate", label_column="odd")
    expect(page.locator("h2:has(a)")).to_contain_text(["AUROC 1.000", "rival@1"])
    expect(page.locator(".rates .own").first).to_contain_text("100%")
    assert drawn_plots(page) == 2


def test_a_fleet_s_cycles_are_drawn_for_the_host_of_one_s_choice(page):
    rows = "Load by host\n" + fleet().to_csv(index=False)
    train(page, "fleet", rows, time_column="at", entity_column="host", n_components="1")
    page.goto("/models/fleet")
    expect(page.locator("details.note")).to_contain_text("Line 1")
    expect(page.locator("#columns")).to_contain_text(
        re.compile("the time of day explains .*entity", re.S)
    )
    submit(page, "Show its cycles", entity="b & c")
    with page.expect_response(re.compile(r"cycle.svg.*entity=b\+%26\+c")) as plot:
        drawn_plots(page)
    assert "Time of day" in plot.value.text()

    rows = "at,host,load\n2026-03-01 06:00,a,0\n2026-03-01 06:00,new,900\n2026-03-01 06:00,a,oops\n"
    submit(page, "Show flagged rows", rows, on_error="flag")
    for text in (
        "06:00, a",
        "load is 0, expected",
        "The row is",
        "The pool stood in",
        "'oops' is not a number",
    ):
        expect(page.locator("#flagged")).to_contain_text(text)


def test_a_running_job_counts_its_time_and_leaves_the_focus_alone(page, site):
    job = site.http.post("/v1/models/slow/train?wait=0", json=ENDLESS).json()
    page.goto(f"/jobs/{job['id']}")
    button(page, "Cancel").focus()
    elapsed = page.locator("#progress div", has_text="Elapsed")
    expect(elapsed).not_to_have_text(elapsed.text_content())
    page.keyboard.press("Enter")
    expect(page.locator("h1 .badge")).to_have_text("cancelled")


def test_a_wide_model_draws_only_the_plots_in_view(page, site):
    site.train("wide", np.random.default_rng(0).normal(size=(200, 40)), n_components=1)
    page.goto("/models/wide")
    assert drawn_plots(page) == 9
    submit(page, "Show", x="x38", y="x39")
    expect(page.locator("img[src*='boundary.svg?x=38&y=39']")).to_be_visible()
    submit(page, "Show", x="x39")
    expect(page.locator("#plane")).to_contain_text("two different features")


def test_a_wrong_key_or_address_gets_a_page(open_tab, site, model):
    page = open_tab(site.url, "wrong")
    page.goto("/")
    expect(page.get_by_role("alert")).to_contain_text("as the password")
    page = open_tab(site.url)
    for path in ("/nowhere", "/models/model/promote", f"/scores/{'0' * 32}"):
        page.goto(path)
        expect(page.get_by_role("link", name="Back to the models")).to_be_visible()
    page.goto("/models/model/score")
    expect(button(page, "Show flagged rows")).to_be_visible()


def test_the_plots_of_a_new_store_are_not_those_of_the_old(open_tab, start_server, site, model):
    server = start_server(GMM_TRAINERS=0)
    page, shown = open_tab(server.url), []
    site.train("other", two_blobs(), features=["east", "north"], n_components=2)
    for source in ("model", "other"):
        if shown:
            server.stop()
            shutil.rmtree(server.models_dir)
            server.start()
        server.http.post(
            "/v1/models/m/import", content=site.http.get(f"/v1/models/{source}/export").content
        )
        with page.expect_response(re.compile("boundary.svg")) as plot:
            page.goto("/models/m")
        shown.append(plot.value.text())
    assert ["east" in svg for svg in shown] == [False, True]


@pytest.mark.timeout(600)
def test_every_example_of_the_api_s_page_succeeds(page, site):
    site.http.delete("/v1/models/geyser?all=true")
    page.goto("/docs")
    expect(page.locator(".opblock").first).to_be_visible()
    failed = {}
    for operation in page.locator(".opblock").all():
        name = operation.get_attribute("id")
        # Swagger takes seconds for each, so only `make examples-test` runs them all.
        is_due = os.environ.get("EVERY_EXAMPLE") or name.endswith(
            ("-train", "-import_model", "-evaluate")
        )
        if not is_due or name.endswith("_job"):  # no example can know a job's id
            continue
        with page.expect_response(lambda answer: "/docs" not in answer.url) as answer:
            for control in (".opblock-summary-control", ".try-out__btn", ".execute"):
                operation.locator(control).dispatch_event("click")
        if not answer.value.ok:
            failed[name] = answer.value.text()
        operation.locator(".opblock-summary-control").dispatch_event("click")
    assert failed == {}


def test_pages_work_over_postgresql_and_s3_behind_a_prefix(open_tab, start_server, postgres, s3):
    server = start_server(
        command=(*UVICORN, "--root-path", "/tools/gmm"),
        GMM_API_KEY="full",
        GMM_DATABASE_URL=postgres.new_database(),
        GMM_MODELS_DIR="s3://models/pages",
        **s3.environment,
    )
    with prefixing_proxy(server, "/tools/gmm") as url:
        page = skip_plots(open_tab(url))
        train(page, "far", FAITHFUL, "Preview columns", n_components="2")
        submit(page, "Train")
        page.goto("models/far")
        assert drawn_plots(page) == 5
        submit(page, "Train", FAITHFUL)
        page.goto("models/far")
        submit(page, "Roll back to version 1")
        page.get_by_role("link", name="Version 1").first.click()
        submit(page, "Show flagged rows", "eruptions,waiting\n4.4,200\n")
        assert downloaded_rows(page)[0]["is_anomaly"] == "true"
        page.get_by_role("link", name="API").click()
        expect(page.locator(".opblock").first).to_be_visible()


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
