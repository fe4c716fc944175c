"""Sensor models: observable variables that belief rules conclude from the state."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.options import InferenceOptions
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.prediction import Marginals
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.parser import parse_literal
from ruledsl.syntax.tree import BLANK, TOLERANCE, Atom, Fact, Literal, Percept, reads

Joint = list[tuple[tuple[Literal, ...], float]]
"""The sensors' values that may be read together, with their probability."""


class Sensors:
    def __init__(self, model: ActionModel) -> None:
        self._model, program = model, model.original
        self._known = [program.signatures[n] for n in program.observable if n in program.concluded]
        names = {one.atom.name for rule in program.belief_rules for one in reads(rule.conditions)}
        self._names = sorted(names | model.matcher.reads(names))
        self._cache, self._joints = InferenceCache(), dict[bytes, Joint]()

    def literals(self) -> Iterator[Literal]:
        """Every proposition that a sensor may report."""
        for known in self._known:
            for args in product(self._model.original.objects, repeat=known.arity):
                for value in (TRUE,) if known.yes_no else known.values:
                    yield Literal(Atom(known.name, args), "=", value)

    def joint(self, state: Ids) -> Joint:
        """What may be read in a state, which has a value for each atom."""
        if not self._known:
            return [((), 1.0)]
        key = state[self._model.atoms.named(self._names)[: len(state)]].tobytes()
        if key not in self._joints:
            facts = Marginals(np.arange(len(state)), state, np.ones(len(state))).facts(self._model)
            self._joints[key] = self._chain_rule(with_facts(self._model.original, facts))
        return self._joints[key]

    def _chain_rule(self, program: Program) -> Joint:
        """Reads one sensor after another, each given the readings before it."""
        patterns = [Atom(known.name, (BLANK,) * known.arity) for known in self._known]
        joint: Joint = [((), 1.0)]
        for atom in dict.fromkeys(one.atom for one in self._chances(program, patterns)):
            longer: Joint = []
            for earlier, probability in joint:
                given = with_facts(program, [Fact((Percept(1, (one,)),)) for one in earlier])
                chances = self._chances(given, [atom])
                if program.signatures[atom.name].yes_no:
                    chances[Literal(atom, "=", FALSE)] = 1 - sum(chances.values())
                longer += (
                    ((*earlier, one), probability * p) for one, p in chances.items() if p > 0
                )
                if (rest := 1 - sum(chances.values())) > TOLERANCE:
                    longer.append((earlier, probability * rest))
            joint = longer
            if len(joint) > program.limits.cases:
                what = f"the sensors have {len(joint):,} readings or more"
                raise program.limits.refusal("cases", what, self._known[0].span)
        return joint

    def _chances(self, program: Program, patterns: list[Atom]) -> dict[Literal, float]:
        chances = {}
        for belief in self._cache.infer(program, patterns, InferenceOptions.of("auto", False)):
            literal = parse_literal(belief.proposition, "<sensor>")
            if belief.upper - belief.lower > TOLERANCE:
                message = f"in some state, the rules give {belief.proposition} no one probability"
                hint = "a sensor needs a rule for every case; a base rate covers the rest"
                span = program.signatures[literal.atom.name].span
                raise RuleError(Diagnostic("open-sensor", message, span, hint))
            chances[literal] = belief.lower
        return chances
