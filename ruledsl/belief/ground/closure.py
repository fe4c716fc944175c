"""Rules and facts that are all certain: then whatever is reached is true, and no net is needed."""

from __future__ import annotations

from ruledsl.belief.ground.building import start
from ruledsl.belief.ground.grounding import Grounding
from ruledsl.belief.ground.rulebook import rulebook
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Var


def closure(program: Program) -> Grounding | None:
    """All that follows, if the program is plain Datalog over the names that its rules read."""
    book = rulebook(program)
    if len(book.plans) < len(program.belief_rules) or (book.probabilities < 1).any():
        return None
    for plan in book.plans:
        conclusion = plan.rule.conclusion
        for literal in (conclusion, *plan.literals):
            positive = literal.value == TRUE and program.signatures[literal.atom.name].yes_no
            concluded = literal.atom.name in program.concluded
            if not positive and (concluded or isinstance(literal.value, Var)):
                return None
    grounding = start(program, {})
    evidence = grounding.evidence
    if evidence.vague or any(map(evidence.doubt, book.relational)):
        return None
    if not all(evidence.stated(name).all_true for name in program.concluded):
        return None
    for _ in grounding.matches():
        pass
    return grounding
