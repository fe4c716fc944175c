"""A text language for probabilistic rules: infer, predict, learn and lint."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ruledsl.api.knowledge import KnowledgeBase
    from ruledsl.api.learn import learn
    from ruledsl.api.loading import import_model, load, parse
    from ruledsl.data.options import ReadOptions
    from ruledsl.diagnostics import Diagnostic, LimitError, RuleError, RuleWarning
    from ruledsl.integrations.gymnasium import RuleEnv as RuleEnv
    from ruledsl.integrations.sklearn import RuleClassifier as RuleClassifier
    from ruledsl.limits import Limits

__all__ = [
    "Diagnostic",
    "KnowledgeBase",
    "LimitError",
    "Limits",
    "ReadOptions",
    "RuleError",
    "RuleWarning",
    "import_model",
    "learn",
    "load",
    "parse",
]

# Each name is imported on first use, so that a command pays only for what it needs.
_MODULES = {
    "Diagnostic": "diagnostics",
    "KnowledgeBase": "api.knowledge",
    "LimitError": "diagnostics",
    "Limits": "limits",
    "ReadOptions": "data.options",
    "RuleClassifier": "integrations.sklearn",
    "RuleEnv": "integrations.gymnasium",
    "RuleError": "diagnostics",
    "RuleWarning": "diagnostics",
    "import_model": "api.loading",
    "learn": "api.learn",
    "load": "api.loading",
    "load_ipython_extension": "repl.jupyter",
    "parse": "api.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ruledsl' has no attribute {name!r}")
    return getattr(import_module(f"ruledsl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
