"""Crashes during a backup, a restore or a publication. `make chaos` runs many real kills."""

import itertools
import os
import random
import shutil
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import pytest

import gmm
from app.errors import ConflictError, DamagedModelError, InvalidError, UnavailableError
from app.service import Service
from app.settings import Settings
from app.store import store as store_module
from app.store.documents import ModelDocument, Origin
from app.store.files import Folder
from app.store.store import Store
from app.usecases.backup import back_up, restore
from app.usecases.recovery import recover
from tests.support.data import two_blobs
from tests.support.server import GMM_SERVE, wait_for

ROUNDS = int(os.environ.get("KILL_ROUNDS", 2))


class Crash(BaseException):
    pass


def settings(folder):
    return Settings(models_dir=str(folder), trainers=0)


def state(folder):
    """What a service that starts on `folder` would serve."""
    with closing(Store(settings(folder))) as store:
        recover(store)
        return {
            m.name: (m.aliases, m.trail, m.versions, store.manifest(m).history)
            for m in store.catalogue.page("", 1000)
            if all(store.model_files.load(m, version) for version in m.versions)
        }


@contextmanager
def after_write(number, action):
    """Do `action` once so many files have been written."""
    write, count = Folder.write, itertools.count(1)

    def counted(*arguments):
        write(*arguments)
        if next(count) == number:
            action()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "write", counted)
        yield


def crashes(number, work, *arguments):
    def crash():
        raise Crash

    with after_write(number, crash), suppress(Crash):
        work(*arguments)
        return False
    return True


@pytest.fixture(scope="module")
def export():
    return ModelDocument.of(gmm.Detector.fit(two_blobs(), n_components=2), Origin()).model_dump()


def fill(folder, export, names):
    """In each model, version 2 is live and 3 never was."""
    with Service(settings(folder)) as service:
        for name, promote in itertools.product(names, (True, True, False)):
            service.versions.import_(name, export, promote)
    return folder


@pytest.fixture
def folder(tmp_path, export):
    return fill(tmp_path / "models", export, "ab")


@pytest.fixture
def backup(tmp_path, folder):
    back_up(settings(folder), str(tmp_path / "backup"))
    return tmp_path / "backup"


def test_a_backup_that_was_cut_short_is_refused(tmp_path, folder):
    for number in range(1, 10):  # the tenth write completes it
        assert crashes(number, back_up, settings(folder), str(tmp_path / f"{number}"))
        with pytest.raises(InvalidError, match="incomplete"):
            restore(settings(tmp_path / "new"), str(tmp_path / f"{number}"))
    assert restore(settings(tmp_path / "new"), str(tmp_path / "7"), skip_damaged=True) == 3


def test_a_backup_that_lost_a_model_is_refused(tmp_path, backup):
    shutil.rmtree(backup / "b")
    with pytest.raises(InvalidError, match="incomplete"):
        restore(settings(tmp_path / "new"), str(backup))


def test_a_model_with_a_damaged_version_is_restored_only_on_request(tmp_path, backup):
    (backup / "a/2.joblib").write_bytes(b"damaged")
    with pytest.raises(DamagedModelError, match=r"nothing of a.*a@2.*--skip-damaged"):
        restore(settings(tmp_path / "new"), str(backup))
    assert list(state(tmp_path / "new")) == ["b"]
    with pytest.raises(DamagedModelError, match="copied 2 of 3"):
        restore(settings(tmp_path / "new"), str(backup), skip_damaged=True)
    assert state(tmp_path / "new")["a"][0] == {}


def test_a_restore_gives_each_model_whole_or_not_at_all_and_can_be_repeated(
    tmp_path, folder, backup
):
    whole = state(folder)
    for number in range(1, 9):
        new = tmp_path / f"{number}"
        assert crashes(number, restore, settings(new), str(backup))
        assert all(model == whole[name] for name, model in state(new).items())
        restore(settings(new), str(backup))
        assert state(new) == whole


@pytest.mark.parametrize("ref", ["a@1", "a@3", "a", "b"])
def test_a_backup_outlasts_a_deletion(tmp_path, folder, ref):
    with (
        Service(settings(folder)) as service,
        after_write(2, lambda: service.versions.delete(ref, "@" not in ref)),
    ):
        back_up(settings(folder), str(tmp_path / "backup"))
    restore(settings(tmp_path / "new"), str(tmp_path / "backup"))
    if ref != "a@1":  # which had been copied by then
        assert state(tmp_path / "new") == state(folder)


def test_a_file_that_was_never_published_is_swept_but_no_other(folder, export, monkeypatch):
    shutil.copy(folder / "a/1.joblib", folder / "a/4.joblib")  # an older catalogue's loss
    with Service(settings(folder)) as service:
        assert crashes(1, service.versions.import_, "a", export)
        service.jobs.sweep()
        assert (folder / "a/5.joblib").exists()
        monkeypatch.setattr(store_module, "ORPHAN_SECONDS", -1)
        service.jobs.sweep()
        assert sorted(file.stem for file in folder.glob("a/*.joblib")) == [*"1234"]

        with after_write(1, service.jobs.sweep), pytest.raises(UnavailableError, match="too long"):
            service.versions.import_("a", export)
    assert list(state(folder)["a"][2]) == [1, 2, 3]


def test_names_that_differ_only_in_case(tmp_path, folder, export):
    with Service(settings(folder)) as service, pytest.raises(ConflictError, match="case"):
        service.versions.import_("A", export)
    back_up(settings(fill(tmp_path / "other", export, "A")), str(tmp_path / "backup"))
    (folder / "A").symlink_to("a")  # as on a disk that ignores case
    with pytest.raises(ConflictError, match="cannot tell"):
        restore(settings(folder), str(tmp_path / "backup"))


@pytest.mark.timeout(180 + 20 * ROUNDS)
def test_kills_at_random_moments(tmp_path, export):
    rng, names = random.Random(ROUNDS), [f"m{i}" for i in range(10)]
    folder = fill(tmp_path / "models", export, names)
    whole = state(folder)
    back_up(settings(folder), str(tmp_path / "backup"))

    def kill_amid(command, store, backup, written):
        environment = os.environ | {"GMM_MODELS_DIR": str(store)}
        with subprocess.Popen([GMM_SERVE[0], command, backup], env=environment) as process:
            goal = written / rng.choice(names[:-2])
            wait_for(goal.exists)
            time.sleep(rng.uniform(0, 0.02))
            process.kill()

    for number in range(ROUNDS):
        new, copy = tmp_path / f"new{number}", tmp_path / f"copy{number}"
        if number % 2:
            kill_amid("restore", new, tmp_path / "backup", new)
            assert all(model == whole[name] for name, model in state(new).items())
            restore(settings(new), str(tmp_path / "backup"))
            assert state(new) == whole
        else:
            kill_amid("backup", folder, copy, copy)
            try:
                restore(settings(new), str(copy))
            except InvalidError:
                assert not new.exists()
            else:
                assert state(new) == whole
