"""What version 0.1.0 stored opens whole, and scores as it did."""

import json
import shutil

import numpy as np
import pandas as pd
import psycopg
import pytest

from app.service import Service
from app.settings import Settings
from app.usecases.backup import restore
from tests.support.data import DATA
from tests.support.jobs import ended

RELEASED = DATA / "store-0.1"
ANSWERS = json.loads((RELEASED / "answers.json").read_text())


def check_scores(ref, scores):
    for name, expected in ANSWERS["scores"][ref].items():
        if name in scores:
            close = name in ("log_density", "responsibilities", "p_value")
            assert scores[name] == (pytest.approx(np.array(expected)) if close else expected)


def check_whole(settings):
    with Service(settings) as service:
        versions = service.versions
        for ref in ANSWERS["scores"]:
            model = service.registry.load(ref)
            rows = pd.DataFrame(ANSWERS["probes"][model.name], columns=model.detector.features)
            scores = model.detector.score(rows)
            check_scores(ref, {name: x.tolist() for name, x in scores._asdict().items()})
        assert [model.name for model in versions.list_models().items] == ["geyser", "shop"]
        listed = [(x.version, x.aliases) for x in versions.list_versions("geyser").items]
        assert listed == [(1, []), (2, ["live"]), (3, ["canary"])]
        history = versions.history("geyser").model_dump(mode="json")["items"]
        assert history == ANSWERS["history"]["items"]
        assert versions.rollback("geyser").version == 1
        document = versions.export("shop").model_dump()
        assert versions.import_("geyser", document).version == 5
        assert versions.import_("gone", document).version == 2


def test_a_store_with_sqlite(tmp_path, start_server):
    shutil.copytree(RELEASED / "store", tmp_path / "models")
    server = start_server()
    for ref, expected in ANSWERS["scores"].items():
        scores = server.score(ref, ANSWERS["probes"][expected["model"]])
        assert scores.keys() == expected.keys()
        check_scores(ref, scores)
    waiting, *earlier = server.http.get("/v1/jobs").json()["items"]
    assert [job["status"] for job in earlier] == ["succeeded"] * 6
    assert ended(server, waiting["id"])["model"]["name"] == "queued"
    server.http.delete("/v1/models/queued?all=true").raise_for_status()
    assert server.http.get("/models/geyser").is_success
    check_whole(Settings(models_dir=str(server.models_dir), trainers=0))


def test_a_catalogue_in_postgresql(tmp_path, postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((RELEASED / "postgres.sql").read_text())
    folder = shutil.copytree(RELEASED / "backup", tmp_path / "models")
    for manifest in folder.glob("*/aliases.json"):  # or they could stand in for the catalogue
        manifest.unlink()
    check_whole(Settings(models_dir=str(folder), database_url=url, trainers=0))


def test_a_backup(tmp_path):
    settings = Settings(models_dir=str(tmp_path), trainers=0)
    assert restore(settings, str(RELEASED / "backup")) == 4
    check_whole(settings)
