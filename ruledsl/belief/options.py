"""The options of inference, and the table of methods. Importing this loads no NumPy."""

from __future__ import annotations

from attrs import frozen

from ruledsl.diagnostics import Diagnostic, RuleError


@frozen
class Method:
    """Which kinds of updating may answer. With both, Bayes' rule answers where it applies."""

    name: str
    uses_ml: bool
    uses_bayes: bool


AUTO = Method("auto", uses_ml=True, uses_bayes=True)
ML = Method("ml", uses_ml=True, uses_bayes=False)
EXACT = Method("exact", uses_ml=False, uses_bayes=True)
METHODS = {method.name: method for method in (AUTO, ML, EXACT)}

GIVEN, ANSWER = "--given", "<answer>"
"""The paths of facts that hold for one run only: those of an option, and a consultation's."""


@frozen
class InferenceOptions:
    method: Method = AUTO
    independent: bool = False
    """Whether ML updating takes a rule's conditions to be independent."""
    eager: bool = False
    """Whether Bayes' rule answers a complete network even if no evidence runs backward in it."""

    @classmethod
    def of(cls, method: str = AUTO.name, independent: bool = False) -> InferenceOptions:
        """The options as a user names them. Raises RuleError for an unknown method."""
        if method not in METHODS:
            *others, last = METHODS
            hint = f"choose {', '.join(others)} or {last}"
            raise RuleError(Diagnostic("usage", f"there is no method {method}", hint=hint))
        return cls(METHODS[method], independent)

    @property
    def needs_backward_evidence(self) -> bool:
        """Whether Bayes' rule waits for evidence that runs against the arrows."""
        return self.method.uses_ml and not self.eager


DEFAULTS = InferenceOptions()
ML_ONLY = InferenceOptions(ML)
