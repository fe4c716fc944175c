"""`infer` and `joint` for one case: patterns, conjunctions and joint values, now or after steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.api.arguments import refusal
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.options import GIVEN, InferenceOptions
from ruledsl.diagnostics import Diagnostic
from ruledsl.display.parts import Interval, Reason, brief
from ruledsl.display.result import Explanation
from ruledsl.program import queries
from ruledsl.program.measurements import variable_of_test
from ruledsl.program.model import Program
from ruledsl.syntax.tree import ORDERINGS, Atom

if TYPE_CHECKING:
    from ruledsl.belief.joint import Joint
    from ruledsl.belief.results.beliefs import Belief, Beliefs
    from ruledsl.dynamics.beliefs.means import StateInference
    from ruledsl.dynamics.distribution import Distribution


def case_beliefs(
    program: Program,
    state: Distribution | None,
    query: Sequence[str],
    options: InferenceOptions,
    top: int | None,
    cache: InferenceCache,
) -> Beliefs:
    """The beliefs that fit the patterns in `query`, and then those in its conjunctions."""
    texts = [text for text in query if not queries.is_event(program, text)]
    patterns = [queries.pattern(program, text) for text in texts]
    asked = (queries.query(program, text) for text in query if text not in texts)
    conjunctions = {program.show(one): queries.ground_literals(one) for one in asked}
    atoms = patterns or [one.atom for literals in conjunctions.values() for one in literals]
    after = _after(state) if state else None
    beliefs = after.beliefs(atoms, options) if after else cache.infer(program, atoms, options)
    if conjunctions:
        from ruledsl.belief.conjunctions import conjunction_bounds

        bounds = after.conjunction if after else partial(conjunction_bounds, program)
        sections = (bounds(probed, options).listed(text) for text, probed in conjunctions.items())
        beliefs = beliefs.extended(sections, alone=not patterns)
    if program.intervened:
        beliefs = evolve(beliefs, warnings=(*_seen_after_set(program, atoms), *beliefs.warnings))
    if top is not None:
        return beliefs.top(top, texts)
    claims = [queries.valued_pattern(program, text) for text in texts]
    return beliefs.passing(claims) if any(one.op in ORDERINGS for one in claims) else beliefs


def conjunction_explained(
    program: Program, belief: Belief, explain: Callable[[str], Explanation]
) -> Explanation:
    """The belief in a conjunction, and under it the reasons for each of its literals."""
    literals = queries.ground_literals(queries.query(program, belief.proposition))
    parts = (reason for one in literals for reason in explain(program.show(one)).reasons)
    headline = f"{belief.proposition}: {brief(Interval(belief.lower, belief.upper))}"
    children = tuple(evolve(reason, role="plain") for reason in parts)
    return Explanation(
        (Reason(headline, "each part, by itself:", children=children, role="title"),)
    )


def _seen_after_set(program: Program, queried: Sequence[Atom]) -> Iterator[Diagnostic]:
    """A warning where a query on a given variable looks like a counterfactual."""
    given = (one for fact in program.facts if fact.span.path == GIVEN for one in fact.literals)
    for one in given:
        if one.atom in queried and one.atom.name in program.concluded:
            message = f"{one.atom} is taken as seen after --set, so the intervention cannot move it"
            hint = (
                "to ask what a repair would change, make the causes facts, such as 0.05: Worn,\n"
                "and the repair an action: -repair-> ~Worn; then use --see before --do repair"
            )
            yield Diagnostic("seen-after-set", message, one.span, hint, "warning")


def with_notes(beliefs: Beliefs, state: Distribution) -> Beliefs:
    """With a warning if the last action or observation had no effect."""
    from ruledsl.dynamics.beliefs.means import first_readings

    if state.notes and first_readings(state):
        return beliefs
    idle = (Diagnostic("no-effect", r.text, r.span, r.detail, "warning") for r in state.notes)
    return evolve(beliefs, warnings=(*idle, *beliefs.warnings))


def joint_assignments(
    program: Program, state: Distribution | None, query: Sequence[str], top: int
) -> Joint:
    from ruledsl.belief.joint import Joint, joint_values

    if not query or any(queries.is_conjunction(program, text) for text in query):
        raise refusal("joint values are those of some variables", "query each one by itself")
    patterns = [variable_of_test(program, queries.pattern(program, text)) for text in query]
    if state:
        return _after(state).joint(patterns, top)
    return Joint.of(program, *joint_values(program, patterns, top))


def _after(state: Distribution) -> StateInference:
    from ruledsl.dynamics.beliefs.means import StateInference

    return StateInference(state)
