from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.lint.reports import as_sarif


def test_sarif_doubles_braces():
    (run,) = as_sarif([Diagnostic("syntax", "found {0}", Span.at("a.rules"))], "1")["runs"]
    assert run["results"][0]["message"]["text"] == "found {{0}}"
