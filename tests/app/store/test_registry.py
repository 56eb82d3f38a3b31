import pytest

import gmm
from app.errors import ConflictError, NotFoundError
from app.store.documents import ModelDocument, Origin
from app.store.registry import OVERHEAD_BYTES, Registry
from tests.support.data import two_blobs


@pytest.fixture(scope="module")
def detector():
    return gmm.Detector.fit(two_blobs(), n_components=2)


def publish(store, name, detector):
    with store.publish(name, detector, Origin()) as (edit, version):
        edit.model.set_alias("live", version, "train")
    return version


def synced(store, capacity=2**30):
    registry = Registry(store, capacity)
    registry.sync()
    return registry


def test_the_least_recently_used_version_makes_room(store, detector):
    registry = synced(store, capacity=int(2.5 * (detector.nbytes + OVERHEAD_BYTES)))
    for name in "abc":
        publish(store, name, detector)
    for name in "abac":
        registry.load(name)
    assert [name for name in "abc" if registry.peek(name)] == ["a", "c"]
    assert registry.load("b").version == 1
    assert registry.nbytes == 2 * (detector.nbytes + OVERHEAD_BYTES)


def test_a_version_larger_than_the_cache_is_still_served(store, detector):
    publish(store, "a", detector)
    registry = synced(store, capacity=1)
    assert registry.load("a") is registry.peek("a")


def test_a_sync_follows_moved_aliases_and_frees_deleted_versions(store, detector):
    registry = synced(store)
    publish(store, "a", detector)
    assert registry.load("a") is registry.load("a@1")
    publish(store, "a", detector)
    with store.edit("a") as edit:
        edit.model.delete(1)
    registry.sync()
    assert registry.nbytes == 0
    assert registry.load("a").version == 2
    with pytest.raises(NotFoundError):
        registry.load("a@1")


def test_a_file_that_was_never_published_is_not_served_or_written_over(store, detector):
    store.model_files.write("a", 7, ModelDocument.of(detector, Origin()).to_bytes())
    with pytest.raises(NotFoundError):
        synced(store).load("a@7")
    assert publish(store, "a", detector) == 8


def test_a_refused_publication_leaves_no_file_and_uses_up_its_number(store, detector):
    with pytest.raises(ConflictError), store.publish("a", detector, Origin()):
        raise ConflictError
    assert not store.model_files.versions("a")
    assert publish(store, "a", detector) == 2
