import pytest

from app.errors import InvalidError
from app.store.names import Ref


@pytest.mark.parametrize(
    ("text", "target"), [("a.b-c_1", "live"), ("a.b-c_1@12", 12), ("a.b-c_1@v2", "v2")]
)
def test_a_ref_names_the_live_version_a_number_or_an_alias(text, target):
    assert Ref.parse(text) == ("a.b-c_1", target)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "..",
        "../a",
        "a/b",
        "a\\b",
        "_incoming",
        "a\n",
        "a\0",
        "é",
        "a" * 129,
        "a@",
        "a@01",
        "@1",
    ],
)
def test_other_text_is_refused(text):
    with pytest.raises(InvalidError):
        Ref.parse(text)
