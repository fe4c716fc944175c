"""Questioning beliefs: why one is held, how far rules mislead, and what to ask next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ruledsl.api.base import Base, Texts
from ruledsl.display.parts import Explanation
from ruledsl.program import asking

if TYPE_CHECKING:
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
        from ruledsl.belief.audit.rules import audit
        from ruledsl.belief.columns import keeps_unknown
        from ruledsl.files.tables import read_table

        program = self.given(given).program
        return audit(program, read_table(data, keep_unknown=keeps_unknown(program)))
