"""The working memory of a consultation: the facts of one case, or a distribution over states."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from attrs import evolve, frozen

from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.explain.proposition import explain
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import Cells, TableInference
from ruledsl.diagnostics import RuleError
from ruledsl.display.result import Explanation
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Fact, Literal

ROUGH_CELLS = 300_000
ROUGH_SAMPLES = 4_000


def rough(options: InferenceOptions) -> InferenceOptions:
    return evolve(options, samples=options.samples or ROUGH_SAMPLES)


class WorkingMemory(Protocol):
    @property
    def program(self) -> Program:
        """The belief rules, with the facts that are known."""

    @property
    def cache(self) -> InferenceCache: ...

    def verdicts(
        self, atoms: Sequence[Atom], options: InferenceOptions, answers: Cells, count: int
    ) -> dict[Atom, Verdicts]:
        """The beliefs in these variables, for each of `count` rows of hypothetical answers."""

    def cases(self, atoms: Sequence[Atom]) -> int:
        """How many cases are solved for one row of answers about these variables."""

    def answered(self, fact: Fact) -> WorkingMemory: ...

    def check(self, goal: Atom, options: InferenceOptions) -> None:
        """Raises RuleError if what is known is impossible."""

    def roughly(self) -> WorkingMemory:
        """The same, but it turns to sampling far sooner."""

    def values(self, atom: Atom) -> tuple[Constant, ...] | None:
        """The values between which a variable of the state is uncertain. None for any other."""

    def companions(self, atom: Atom) -> Iterable[Atom]:
        """The variables that depend on this one other than through belief rules."""

    def explain(self, literal: Literal, options: InferenceOptions) -> Explanation: ...


@frozen(eq=False)
class OneCase:
    """The working memory that a program's facts describe."""

    program: Program
    cache: InferenceCache

    def verdicts(
        self, atoms: Sequence[Atom], options: InferenceOptions, answers: Cells, count: int
    ) -> dict[Atom, Verdicts]:
        supposed = options.method.uses_bayes
        return TableInference(
            self.program, answers, count, atoms, options, cache=self.cache, hypothetical=supposed
        ).answer()

    def cases(self, atoms: Sequence[Atom]) -> int:
        return 1

    def answered(self, fact: Fact) -> OneCase:
        return OneCase(with_facts(self.program, [fact]), self.cache)

    def check(self, goal: Atom, options: InferenceOptions) -> None:
        if not (self.program.facts or self.program.tables):
            return
        try:
            roughly = self.roughly()
            roughly.cache.infer(roughly.program, [goal], rough(options))
        except RuleError:
            self.cache.infer(self.program, [goal], options)

    def roughly(self) -> OneCase:
        limits = evolve(self.program.limits, cells=min(self.program.limits.cells, ROUGH_CELLS))
        return OneCase(evolve(self.program, limits=limits), InferenceCache())

    def values(self, atom: Atom) -> None:
        return None

    def companions(self, atom: Atom) -> Iterable[Atom]:
        return ()

    def explain(self, literal: Literal, options: InferenceOptions) -> Explanation:
        return explain(self.program, literal, options, self.cache)
