"""Machine-readable reports: diagnostics as JSON, SARIF and GitHub annotations."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ruledsl.diagnostics import Diagnostic, Span, printable

Json = dict[str, Any]


def as_json(diagnostics: Iterable[Diagnostic]) -> list[Json]:
    return [
        {"code": d.code, "severity": d.severity, "message": d.message}
        | _place(d.span)
        | {
            "hint": d.hint,
            "related": [{"message": label} | _place(span) for span, label in d.related],
        }
        for d in diagnostics
    ]


def _place(span: Span) -> Json:
    end_line, end_column = span.position(span.end)
    return {
        "path": span.path,
        "line": span.line,
        "column": span.column,
        "end_line": end_line,
        "end_column": end_column,
    }


def _full_text(diagnostic: Diagnostic) -> str:
    return "\n".join(filter(None, (diagnostic.message, diagnostic.hint)))


def as_sarif(diagnostics: Sequence[Diagnostic], version: str) -> Json:
    """A SARIF 2.1.0 log."""
    from ruledsl.lint.checks.table import check_docs  # as_json must not load the checks

    known = check_docs()
    rules = [
        {"id": code}
        | (
            {"shortDescription": _message(known[code].summary), "help": _message(known[code].text)}
            if code in known
            else {}
        )
        for code in sorted({d.code for d in diagnostics})
    ]
    results = [
        {
            "ruleId": d.code,
            "level": "note" if d.severity == "hint" else d.severity,
            "message": _message(_full_text(d)),
            "locations": [_location(d.span)],
            "relatedLocations": [
                {"id": number, "message": _message(label)} | _location(span)
                for number, (span, label) in enumerate(d.related)
            ],
        }
        for d in diagnostics
    ]
    tool = {"driver": {"name": "ruledsl", "version": version, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "columnKind": "unicodeCodePoints", "results": results}],
    }


def _message(text: str) -> Json:
    """SARIF keeps single braces for placeholders."""
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _location(span: Span) -> Json:
    path, place = Path(span.path), _place(span)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {
        "startLine": place["line"],
        "startColumn": place["column"],
        "endLine": place["end_line"],
        "endColumn": place["end_column"],
    }
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def as_github(diagnostics: Iterable[Diagnostic]) -> Iterator[str]:
    """Workflow commands, one a line."""
    for d in diagnostics:
        level = "notice" if d.severity == "hint" else d.severity
        file = _escaped(printable(d.span.path)).replace(":", "%3A").replace(",", "%2C")
        text = "%0A".join(_escaped(printable(line)) for line in _full_text(d).split("\n"))
        place = f"file={file},line={d.span.line},col={d.span.column}"
        yield f"::{level} {place},title=ruledsl ({d.code})::{text}\n"


def _escaped(text: str) -> str:
    return text.replace("%", "%25")
