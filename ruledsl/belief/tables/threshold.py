"""Threshold moving: deciding a rare value as soon as its estimate reaches a given probability."""

from __future__ import annotations

import math

import numpy as np
from attrs import evolve, frozen

from ruledsl.belief.tables.decisions import UNDECIDED, Verdicts
from ruledsl.data.cells import truth
from ruledsl.diagnostics import Diagnostic, RuleError, did_you_mean
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant, constant, spell
from ruledsl.syntax.tree import TOLERANCE


@frozen
class DecisionThreshold:
    probability: float
    value: Constant | None = None

    @classmethod
    def parse(cls, written: float | str) -> DecisionThreshold | None:
        """`0.2` or `VALUE=0.2`. It is None if that is not how it is written."""
        value, _, number = str(written).rpartition("=")
        probability = constant(number.strip())
        if isinstance(probability, str) or not 0 < probability < 1:
            return None
        return cls(probability, constant(value.strip()) if value else None)

    def on(self, program: Program, name: str) -> DecisionThreshold:
        """With its value checked against the variable's. By default it is the rarer of two."""
        signature = program.signatures[name]
        value = _rarest(program, name) if self.value is None else self.value
        if value is not None and signature.yes_no:
            value = truth(value) or value
        if value in signature.values:
            return evolve(self, value=value)
        values = list(map(spell, signature.values))
        hint = f"write --threshold VALUE={self.probability}, with one of {', '.join(values[:12])}"
        message = f"the rules do not say which value of {printer.name(name)} is the rare one"
        if value is not None:
            message = f"{printer.name(name)} has no value {printer.term(value)}"
            hint = did_you_mean(spell(value), values, hint)
        raise RuleError(Diagnostic("threshold", message, signature.span, hint))

    def apply(self, verdicts: Verdicts) -> Verdicts:
        """Where an interval decided nothing, only its lower end can reach the threshold."""
        if self.value not in verdicts.values:
            return verdicts
        place, shares = verdicts.values.index(self.value), verdicts.shares
        points = (verdicts.upper - verdicts.lower).max(axis=1) <= TOLERANCE
        settled = points | (verdicts.decision != UNDECIDED)
        reached = np.where(settled, shares[:, place], verdicts.lower[:, place])
        other = np.where(np.arange(shares.shape[1]) == place, -1, shares).argmax(axis=1)
        named = np.array([value is not None for value in verdicts.values])[other]
        otherwise = np.where(settled & named, other, UNDECIDED)
        decision = np.where(reached >= self.probability - TOLERANCE, place, otherwise)
        return evolve(verdicts, decision=decision)


def _rarest(program: Program, name: str) -> Constant | None:
    """Of two values, the one that a scorecard speaks of, or else the rarer before any evidence."""
    signature = program.signatures[name]
    rules = [rule for rule in program.belief_rules if rule.conclusion.atom.name == name]
    concluded = {rule.conclusion.value for rule in rules if rule.conclusion.op == "="}
    values = signature.values
    if len(values) > 2:
        return None
    if program.combine.get(name) == "evidence" and len(concluded) == 1:
        return next((value for value in values if value in concluded), None)
    rates = {
        rule.conclusion.value: rule.probability
        for rule in rules
        if not rule.conditions and rule.conclusion.op == "="
    }
    percepts = (percept for fact in program.facts for percept in fact.alternatives)
    for percept in (one for one in percepts if len(one.literals) == 1):
        if (prior := percept.literals[0]).atom.name == name and prior.op == "=":
            rates[prior.value] = percept.probability
    if not rates:
        return TRUE if signature.yes_no else None
    return min(values, key=lambda value: rates.get(value, 1 - math.fsum(rates.values())))
