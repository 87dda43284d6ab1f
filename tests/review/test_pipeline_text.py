import pytest

from geochange.review.pipeline_text import with_key


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("a: b", "a: b\ndecision: {threshold: 2.5}\n"),
        ("# é\r\na: {name}.tif  # x\r\n", "# é\r\na: {name}.tif  # x\r\ndecision: {threshold: 2.5}\r\n"),
        ("---\na: b\n...\n", "---\na: b\ndecision: {threshold: 2.5}\n...\n"),
        ("decision:  # later\na: b\n", "decision: {threshold: 2.5}  # later\na: b\n"),
        ("decision: null\n", "decision: {threshold: 2.5}\n"),
        ("decision: {}\n", "decision: {threshold: 2.5}\n"),
        ("decision: {no_change_test: no}\n", "decision: {threshold: 2.5, no_change_test: no}\n"),
        ("decision:\n   no_change_test: no # y\n", "decision:\n   threshold: 2.5\n   no_change_test: no # y\n"),
        ("decision:\n  threshold: '3'  # mine\n", "decision:\n  threshold: 2.5  # mine\n"),
        ("decision:\n  threshold:\na: b\n", "decision:\n  threshold: 2.5\na: b\n"),
        ("decision.threshold: >\n  3\na: b\n", "decision.threshold: 2.5\na: b\n"),
        ("decision: {}\ndecision.threshold: 3\n", "decision: {}\ndecision.threshold: 2.5\n"),
        ('{"a": "b"}', '{"decision": {"threshold": 2.5}, "a": "b"}'),
        ("  a: b\n", "  decision: {threshold: 2.5}\n  a: b\n"),
    ],
)
def test_one_key_is_set_and_the_rest_stays(text, wanted):
    assert with_key(text, ["decision", "threshold"], 2.5) == wanted


def test_a_name_stays_text():
    assert with_key("examples: a\n", ["examples"], 'a: "b" #c.gpkg') == 'examples: "a: \\"b\\" #c.gpkg"\n'
