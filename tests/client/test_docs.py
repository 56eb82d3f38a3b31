from tests.support.docs import run_examples


def test_the_page_on_tables(server):
    assert "\n007," in run_examples("docs/tables.md", server)


def test_the_page_on_the_client(server):
    assert "eruptions@live is now version 1" in run_examples("docs/client.md", server)


def test_the_page_on_evaluation(server):
    assert "geysers@1: AUROC 1.000" in run_examples("docs/evaluation.md", server)
