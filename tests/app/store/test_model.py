import random
from contextlib import suppress

import pytest

from app.errors import ConflictError, NotFoundError
from app.store.model import Model


def promoted(*order):
    model = Model(name="m", versions=dict.fromkeys(range(1, max(order) + 1), 0))
    for version in order:
        model.set_alias("live", version, "train")
    return model


def test_each_rollback_goes_further_back():
    model = promoted(1, 2, 4)
    model.roll_back()
    assert model.aliases["live"] == 2
    model.roll_back()
    assert model.aliases["live"] == 1
    with pytest.raises(ConflictError, match="no earlier"):
        model.roll_back()


def test_a_rollback_passes_over_deleted_versions():
    model = promoted(1, 2, 3, 2)
    model.delete(3)
    model.roll_back()
    assert model.aliases["live"] == 1


def test_retention_spares_aliased_versions_and_the_rollback_target():
    model = promoted(1, 2, 3, 4)
    model.versions |= {5: 0, 6: 0, 7: 0}
    model.set_alias("audit", 1, "request")
    model.retain(2)
    assert sorted(model.versions) == [1, 3, 4, 6, 7]


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_changes_leaves_an_alias_or_a_rollback_dangling(seed):
    rng, model = random.Random(seed), promoted(30)
    changes = [
        lambda: model.set_alias(rng.choice(["live", "canary"]), rng.randint(1, 30), "request"),
        lambda: model.delete(model.resolve(rng.randint(1, 30))),
        lambda: model.retain(rng.randint(10, 30)),
        model.roll_back,
    ]
    for change in rng.choices(changes, weights=[6, 1, 1, 2], k=200):
        with suppress(ConflictError, NotFoundError):
            change()
        assert {*model.aliases.values(), *model.trail} <= set(model.versions)
        assert model.trail[-1:] != [model.aliases["live"]]
