import io
import os
import pickle

import joblib
import pytest

from app.store.documents import ModelDocument, Origin

DOCUMENT = ModelDocument(
    format=1, origin=Origin(warnings=["w"]), detector={"weights": [0.1, 1e-300]}
)


def test_joblib_reads_a_file_as_the_plain_values_of_its_export():
    assert joblib.load(io.BytesIO(DOCUMENT.to_bytes())) == DOCUMENT.model_dump(mode="json")
    assert ModelDocument.from_bytes(DOCUMENT.to_bytes()) == DOCUMENT


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_planted_file_runs_no_code(tmp_path, protocol):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match="plain values"):
        ModelDocument.from_bytes(pickle.dumps(Planted(), protocol))
    assert not (tmp_path / "ran").exists()


def test_a_file_cut_short_anywhere_is_refused():
    data = DOCUMENT.to_bytes()
    for size in range(len(data)):
        with pytest.raises(ValueError, match="plain values"):
            ModelDocument.from_bytes(data[:size])
