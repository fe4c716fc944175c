"""The work that a knowledge base keeps between questions. Importing this loads no NumPy."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.belief.options import InferenceOptions
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom

if TYPE_CHECKING:
    from ruledsl.belief.ground.rulebook import Rulebook
    from ruledsl.belief.infer import CaseInference
    from ruledsl.belief.results.beliefs import Beliefs

MANY_OBJECTS = 1000
"""With fewer, grounding everything is quick, and serves the next query too."""


class InferenceCache:
    """Bases that differ only in their facts share one, so that their rules are compiled once."""

    def __init__(self) -> None:
        self._rulebook: Rulebook | None = None
        self._latest: weakref.ref[CaseInference] | None = None
        """The last case. Its net may be large, so it stays only while an answer holds it."""

    def __reduce__(self) -> tuple[type[InferenceCache], tuple[()]]:
        """A copy for another process starts empty."""
        return InferenceCache, ()

    def rulebook(self, program: Program) -> Rulebook:
        from ruledsl.belief.ground.rulebook import compile_rules

        self._rulebook = rulebook = compile_rules(program, self._rulebook)
        return rulebook

    def infer(
        self, program: Program, patterns: Sequence[Atom], options: InferenceOptions
    ) -> Beliefs:
        """The beliefs that fit the patterns. With none, those in all that rules conclude."""
        from ruledsl.belief.infer import CaseInference

        case = self._latest() if self._latest else None
        if not case or case.program is not program or case.independent != options.independent:
            case = CaseInference(program, options.independent, self.rulebook(program))
            self._latest = weakref.ref(case)
        if len(program.objects) < MANY_OBJECTS:
            return case.beliefs(patterns, options)
        from ruledsl.program.magic_sets import goal_directed

        if not (narrow := goal_directed(program, patterns)):
            return case.beliefs(patterns, options)
        beliefs = CaseInference(narrow, options.independent).beliefs(patterns, options)
        return evolve(beliefs, inference=case)  # which answers for any other proposition
