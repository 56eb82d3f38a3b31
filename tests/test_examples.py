import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_flags_only_the_odd_eruption(example, server, tmp_path):
    output = subprocess.check_output(
        [sys.executable, example], env=os.environ | {"GMM_URL": server.url}, cwd=tmp_path, text=True
    )
    ordinary, odd = output.split("row 1:")
    assert "flagged" not in ordinary
    assert "flagged" in odd
