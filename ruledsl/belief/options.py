"""The options of inference, and the table of methods. Importing this loads no NumPy."""

from __future__ import annotations

from typing import NamedTuple

from attrs import frozen

from ruledsl.diagnostics import Diagnostic, RuleError


class Method(NamedTuple):
    """Which kinds of updating may answer. With both, Bayes' rule answers where it applies."""

    name: str
    uses_ml: bool
    uses_bayes: bool
    samples: bool = False
    """Whether Bayes' rule is sampled even where it could be exact."""


AUTO = Method("auto", uses_ml=True, uses_bayes=True)
ML = Method("ml", uses_ml=True, uses_bayes=False)
EXACT = Method("exact", uses_ml=False, uses_bayes=True)
SAMPLE = Method("sample", uses_ml=True, uses_bayes=True, samples=True)
METHODS = {method.name: method for method in (AUTO, ML, EXACT, SAMPLE)}

MOST_SAMPLES = 10_000_000

GIVEN, SET, ANSWER = "--given", "--set", "<answer>"
"""The paths of facts that hold for one run only: those of an option, and a consultation's."""
ADDED, LEARNED = "<added>", "<learned>"
"""The paths of other statements that come from no file."""


@frozen
class InferenceOptions:
    method: Method = AUTO
    independent: bool = False
    """Whether ML updating takes a rule's conditions to be independent."""
    seed: int = 0
    samples: int | None = None
    """How many worlds to draw, if any are. By default it depends on the net and its evidence."""
    explained: bool = False
    """Whether the result must show exactly which instances counted in each cycle."""

    @classmethod
    def of(
        cls,
        method: str = AUTO.name,
        independent: bool = False,
        seed: int = 0,
        samples: int | None = None,
    ) -> InferenceOptions:
        """The options as a user names them. Raises RuleError for an unknown method."""
        if method not in METHODS:
            *others, last = METHODS
            hint = f"choose {', '.join(others)} or {last}"
            raise RuleError(Diagnostic("usage", f"there is no method {method}", hint=hint))
        if seed < 0 or (samples is not None and not 1 <= samples <= MOST_SAMPLES):
            message = f"seed must not be negative, and samples must be from 1 to {MOST_SAMPLES:,}"
            raise RuleError(Diagnostic("usage", message))
        return cls(METHODS[method], independent, seed, samples)


DEFAULTS = InferenceOptions()
ML_ONLY = InferenceOptions(ML)
