"""The located error that importers and exporters raise."""

from ruledsl.diagnostics import Diagnostic, RuleError, Span


def fault(code: str, message: str, span: Span, hint: str = "") -> RuleError:
    return RuleError(Diagnostic(code, message, span, hint))
