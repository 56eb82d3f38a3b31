import pytest

from tests import fuzz


@pytest.mark.parametrize("fuzzer", fuzz.FUZZERS)
def test_damaged_input_is_answered_or_refused(fuzzer):
    for seed in range(150):
        fuzz.run(fuzzer, seed)
