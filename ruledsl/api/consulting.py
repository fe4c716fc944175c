"""Questioning beliefs: why one is held, how far rules mislead, and what to ask next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.api.base import Base, Texts, each
from ruledsl.display.parts import Explanation
from ruledsl.program import asking

if TYPE_CHECKING:
    from ruledsl.belief.ask.consultation import Consultation
    from ruledsl.belief.audit.report import Audit
    from ruledsl.files.tables import Source


class Consulting(Base):
    __slots__ = ()

    def explain_belief(
        self, proposition: str, *, method: str = "auto", independent: bool = False
    ) -> Explanation:
        """The rules and facts behind a belief, or the conditions that the nearest rules lack."""
        from ruledsl.belief.answers import check_method
        from ruledsl.belief.explain.proposition import explain

        check_method(method)
        literal = asking.proposition(self.program, proposition)
        return explain(self.program, literal, method, independent)

    def audit(self, data: Source, given: Texts = ()) -> Audit:
        """Each rule's updated probability and error, with a table as the joint distribution."""
        from ruledsl.api.reading import conformed
        from ruledsl.belief.audit.rules import audit
        from ruledsl.files.tables import read_sheet

        program = self._assuming(given).program
        table, notes = conformed(program, read_sheet(data))
        found = audit(program, table)
        return evolve(found, warnings=notes + found.warnings)

    def ask(
        self,
        goal: str,
        given: Texts = (),
        *,
        only: Texts = (),
        threshold: float = 0.5,
        method: str = "auto",
        independent: bool = False,
    ) -> Consultation:
        """A consultation on a variable or a claim, which is decided for above `threshold`.

        `only` names the variables that may be asked about.
        """
        from ruledsl.belief.answers import check_method
        from ruledsl.belief.ask.consultation import consult
        from ruledsl.belief.ask.outlook import Goal

        check_method(method)
        program = self._assuming(given).program
        literal = asking.proposition(program, goal, "<goal>")
        patterns = [asking.pattern(program, text, "--only") for text in each(only)]
        # Weighing a question needs Bayes' rule before any evidence runs against the arrows.
        method = "eager" if method == "auto" else method
        return consult(program, Goal(literal, method, independent, threshold), patterns)
