"""A belief after steps, explained by cases: its mean, and its reasons in the likeliest states."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.proposition import explain
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.solution import BY_SAMPLING
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.display.parts import Reason, number
from ruledsl.display.result import Explanation
from ruledsl.dynamics.beliefs.means import StateInference, by_network, mean_verdicts, states_behind
from ruledsl.dynamics.exact.sensing import SensedStates, WeightedStates
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import BLANK, Literal

MAX_BELIEFS = 20  # that are explained where no proposition is named


def explain_after(
    inference: StateInference, literal: Literal | None, options: InferenceOptions
) -> Explanation:
    """Explains a literal that belief rules conclude, or else all that they conclude."""
    patterns, cache = [literal.atom] if literal else inference.sensors, InferenceCache()
    sensed = inference.sensed(patterns)
    atoms = sensed.model.variables(patterns) if literal is None else patterns
    if not len(sensed.uncertain(places := sensed.model.inputs(atoms))):
        program, _ = sensed.model.cells(sensed.completed(sensed.listed(places)))
        return explain(program, literal, options, cache)

    def tree(claim: Literal) -> Reason:
        mean = mean_verdicts(sensed, [claim.atom], options)[0][claim.atom]
        first, *others = _headlines(inference.program, claim, mean)
        how = "sampled, with 99% confidence" if mean.origin[0] == BY_SAMPLING else ""
        text = ", ".join(filter(None, [first, "on average over the states", how]))
        reasons = tuple(_reasons(sensed, claim, options, cache))
        return Reason(text, faults.listed(others), children=reasons, role="title")

    signatures = inference.program.signatures
    claims = [Literal(a, "=", TRUE if signatures[a.name].yes_no else BLANK) for a in atoms]
    trees = phrases.abridged([literal] if literal else claims, tree, "beliefs", MAX_BELIEFS)
    return Explanation(tuple(trees))


def _headlines(program: Program, claim: Literal, mean: Verdicts) -> list[str]:
    """The claim with its belief, or each value of a bare variable, the likeliest first."""
    claims = [claim]
    if claim.value == BLANK:
        values = (mean.values[code] for code in np.argsort(-mean.shares[0], kind="stable"))
        claims = [evolve(claim, value=value) for value in values if value is not None]
    ends = {one: np.ravel(mean.bounds(one)).tolist() for one in claims}
    return [
        f"{program.show(one)}: {'unknown' if high - low == 1 else phrases.interval(low, high)}"
        for one, (low, high) in ends.items()
    ] or [f"{program.show(claim.atom)}: unknown"]


def _reasons(
    sensed: SensedStates, claim: Literal, options: InferenceOptions, cache: InferenceCache
) -> Iterator[Reason]:
    """Among many states, the network's reasons say more than those of a few states do."""
    few = sensed.states(sensed.model.inputs([claim.atom]), phrases.SHOWN + 1, 1, options.seed)
    if few.samples:
        program, exact = by_network(sensed, [claim.atom], options)
        if exact:
            root, *continuations = explain(program, claim, options, cache).reasons
            yield from (*root.children, *continuations)
            return
    states = states_behind(sensed, [claim.atom], options)
    order = np.argsort(-states.weights, kind="stable")
    shown = len(order) if len(order) <= phrases.SHOWN + 1 else phrases.SHOWN
    for state in order[:shown].tolist():
        one = WeightedStates(states.places, states.holding[:, [state]], np.ones(1))
        program, _ = sensed.model.cells(sensed.completed(one))
        text = f"with probability {number(states.weights[state])}, {_described(sensed, one)}"
        reasons = explain(program, claim, options, cache).reasons
        yield Reason(text, children=tuple(evolve(reason, role="plain") for reason in reasons))
    if rest := len(order) - shown:
        share = number(states.weights[order[shown:]].sum())
        yield Reason(f"and {rest:,} more states, with probability {share} in all", role="quiet")


def _described(sensed: SensedStates, state: WeightedStates) -> str:
    """What holds in it, and then which yes/no variables do not."""
    features = [sensed.model.features[place] for place in state.places.tolist()]
    pairs = list(zip(features, state.holding[:, 0].tolist(), strict=True))
    literals = [feature for feature, holds in pairs if holds]
    literals += (f.negated() for f, holds in pairs if not holds and f.value == TRUE)
    return faults.listed(list(map(sensed.model.program.show, literals))) or "no value"
