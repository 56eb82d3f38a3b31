"""The service's state in this process, on copies of one store."""

import shutil

import pytest

import gmm
from app.errors import DamagedModelError, InvalidError, NotFoundError
from app.service import Service
from app.settings import Settings
from app.store.documents import ModelDocument, Origin
from app.usecases.backup import back_up, restore
from tests.support.data import two_blobs


def settings(folder):
    return Settings(models_dir=str(folder), trainers=0)


def state(service):
    versions = service.versions
    listed = versions.list_versions("m").items
    exports = [versions.export(f"m@{item.version}") for item in listed]
    return listed, exports, versions.history("m"), versions.list_models()


@pytest.fixture(scope="module")
def export():
    return ModelDocument.of(gmm.Detector.fit(two_blobs(), n_components=2), Origin()).model_dump()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def before(folder, export):
    """Version 2 is live after 1, 3 was never live, and 4 and the model `gone` were deleted."""
    with Service(settings(folder)) as service:
        for promote in (True, True, False, False):
            service.versions.import_("m", export, promote)
        service.versions.set_alias("m", "canary", 3)
        service.versions.delete("m@4")
        service.versions.import_("gone", export)
        service.versions.delete("gone", everything=True)
        return state(service)


def check_as_before(folder, before, export):
    with Service(settings(folder)) as service:
        assert state(service) == before
        assert service.versions.rollback("m").version == 1
        assert service.versions.import_("m", export).version == 5
        assert service.versions.import_("gone", export).version == 2


def test_a_backup_restores_versions_aliases_and_history(tmp_path, folder, before, export):
    backup = str(tmp_path / "backup")
    assert back_up(settings(folder), backup) == 3
    with pytest.raises(InvalidError, match="not empty"):
        back_up(settings(folder), backup)
    assert restore(settings(folder), backup) == 0
    shutil.rmtree(folder)
    assert restore(settings(folder), backup) == 3
    check_as_before(folder, before, export)


def test_a_model_deleted_by_mistake_can_be_restored(tmp_path, folder, before, export):
    back_up(settings(folder), str(tmp_path / "backup"))
    with Service(settings(folder)) as service:
        assert service.versions.import_("m", export).version == 5
        service.versions.delete("m", everything=True)
        assert restore(settings(folder), str(tmp_path / "backup")) == 3
        assert service.versions.get("m").version == 2
    (folder / "_catalogue.db").unlink()
    with Service(settings(folder)) as service:
        assert service.versions.import_("m", export).version == 6


def test_a_lost_catalogue_is_rebuilt_from_the_files(folder, before, export):
    (folder / "_catalogue.db").unlink()
    check_as_before(folder, before, export)


def test_model_files_alone_are_enough(folder, before):
    (folder / "_catalogue.db").unlink()
    (folder / "m/aliases.json").unlink()
    (folder / "m/3.joblib").write_bytes(b"damaged")
    with Service(settings(folder)) as service:
        assert service.versions.get("m").version == 2
        with pytest.raises(NotFoundError):
            service.versions.get("m@3")
    assert (folder / "m/3.joblib").exists()


@pytest.mark.parametrize("damage", ["flipped bit", "missing"])
@pytest.mark.parametrize("loaded", [False, True])
def test_a_damaged_file_is_named_and_takes_no_traffic(folder, before, damage, loaded):
    file = folder / "m/1.joblib"
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    with Service(settings(folder)) as service:
        if loaded:
            service.versions.get("m@1")
        file.unlink() if damage == "missing" else file.write_bytes(data)
        with pytest.raises(DamagedModelError, match="m@1"):
            service.versions.rollback("m")
        with pytest.raises(DamagedModelError, match="m@1"):
            service.versions.set_alias("m", "live", 1)
        assert service.versions.get("m").version == 2
        service.versions.delete("m@1")


def test_a_backup_of_nothing_fails_and_creates_no_store(tmp_path, folder):
    with pytest.raises(InvalidError, match="no models"):
        back_up(settings(folder), str(tmp_path / "backup"))
    assert not folder.exists()


def test_an_incomplete_backup_or_restore_copies_the_rest_and_fails(tmp_path, folder, before):
    (folder / "m/2.joblib").write_bytes(b"damaged")
    with pytest.raises(DamagedModelError, match=r"copied 2 of 3 versions.*m@2"):
        back_up(settings(folder), str(tmp_path / "backup"))
    with pytest.raises(DamagedModelError, match="m@2"):
        restore(settings(tmp_path / "new"), str(tmp_path / "backup"))
    assert sorted(file.stem for file in tmp_path.glob("new/m/*.joblib")) == ["1", "3"]
