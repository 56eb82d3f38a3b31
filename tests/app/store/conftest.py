from contextlib import closing

import pytest

from app.settings import Settings
from app.store.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(Settings(models_dir=str(tmp_path)))) as store:
        store.database.migrate()
        yield store
