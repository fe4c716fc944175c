"""What each step did to one variable: the instances that applied, were overridden, or failed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.types import Ids
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError
from ruledsl.display.parts import Reason, Role, number
from ruledsl.dynamics.exact.factored import FactoredDistribution
from ruledsl.dynamics.exact.filtering import ExactStep, ask, marginals
from ruledsl.dynamics.explain.why_not import why_not, written
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID
from ruledsl.program.logic import match_atom
from ruledsl.syntax import printer
from ruledsl.syntax.tree import BLANK, TOLERANCE, Literal, Query, Substitution, Var, passes

_SHOWN = 20  # instances of one step


class Timeline:
    """A proposition's probability after each event, with the reasons for each step."""

    def __init__(
        self, grounder: ActionGrounder, literal: Literal, first: FactoredDistribution
    ) -> None:
        self._grounder, self._model, self._literal = grounder, grounder.model, literal
        self._program = program = grounder.model.original
        if any(program.defined.get(str(term)) == "the" for term in literal.atom.args):
            message = "a deictic name may mean another object after each step"
            raise RuleError(Diagnostic("deictic", message, literal.span, "name the object itself"))
        (self._atom,) = self._model.atoms.of([literal.atom]).tolist()
        self._name = program.show(literal.atom if literal.value == BLANK else literal)
        self._now = self._probability_text(first)
        facts = (f for f in program.facts if any(o.atom == literal.atom for o in f.literals))
        span = next((fact.span for fact in facts), NOWHERE)
        self._reasons = [Reason(f"at first: {self._now}", span=span)]

    def add(self, text: str, latest: ExactStep | FactoredDistribution) -> None:
        """Records an action or an observation, with its result."""
        self._now = self._probability_text(latest)
        if isinstance(latest, ExactStep):
            children = tuple(_StepReport(latest, self._literal, self._atom).reasons())
            self._reasons.append(Reason(f"after {text}: {self._now}", children=children))
        else:
            self._reasons.append(Reason(f"seeing {text}: {self._now}"))

    def reason(self) -> Reason:
        title = f"{self._name}: {self._now}"
        return Reason(title, children=tuple(self._reasons), role="title")

    def _probability_text(self, latest: ExactStep | FactoredDistribution) -> str:
        """The proposition's probability, or that of each value of a bare variable."""
        literal, model = self._literal, self._model
        values = model.constants.values
        if literal.atom.name in model.fluent and literal.atom.name not in self._program.defined:
            atom, value, probability = (
                latest.marginals() if isinstance(latest, ExactStep) else marginals(latest)
            )
            rows = atom == self._atom
            chances = dict(zip(value[rows].tolist(), probability[rows].tolist(), strict=True))
            chances = chances or {int(model.symbols.defaults[self._atom]): 1.0}
        else:
            factored = latest.after if isinstance(latest, ExactStep) else latest
            chances = self._asked(factored)
        if literal.value == BLANK:
            named = ((v, p) for v, p in chances.items() if v != NO_VALUE and p > 0)
            texts = (f"{printer.term(values[v])} with probability {number(p)}" for v, p in named)
            return ", ".join(sorted(texts)) or "no value"
        assert not isinstance(literal.value, Var)
        bound = literal.value
        return number(sum(p for v, p in chances.items() if passes(values[v], literal.op, bound)))

    def _asked(self, factored: FactoredDistribution) -> dict[int, float]:
        """The distribution of a static or defined variable, which states do not hold."""
        query = Query((Literal(self._literal.atom, "=", BLANK),), (BLANK,))
        conditions, logic, states = ask(self._grounder, factored, query)
        probabilities = factored.compact.truth_probabilities(
            logic.diagrams, conditions.bodies.hold(logic, states).tolist()
        )
        chances = dict(zip(conditions.matches.bindings[:, 0].tolist(), probabilities, strict=True))
        return chances | {NO_VALUE: max(1 - sum(probabilities), 0)}


class _StepReport:
    """What one step did to the variable, or to those that its definition reads."""

    def __init__(self, step: ExactStep, literal: Literal, atom: int) -> None:
        self._step, self._literal, self._model = step, literal, step.grounder.model
        self._instances = instances = step.circuit.instances
        self._about = instances.atom == atom
        if literal.atom.name in self._model.program.defined:
            read = self._model.matcher.reads([literal.atom.name])
            self._about = self._model.atoms.named(read)[instances.atom]

    def reasons(self) -> Iterator[Reason]:
        instances = self._instances
        resolution = self._step.resolution
        program = self._model.original
        relevant = self._about[instances.target] & (
            resolution.applies[instances.instance] != FALSE_ID
        )
        applied = distinct(instances.instance[relevant])
        applied = applied[np.argsort(instances.matches.rule[applied], kind="stable")]
        for instance in applied[:_SHOWN].tolist():
            yield self._instance(
                instance, (relevant & (instances.instance == instance)).nonzero()[0]
            )
        if len(applied) > _SHOWN:
            yield Reason(f"and {len(applied) - _SHOWN:,} more instances", role="quiet")
        trials = list(self._trials())
        yield from trials
        failures = why_not(
            self._step, self._unapplied(set(instances.matches.rule[applied].tolist()))
        )
        for failure in failures:
            yield evolve(failure, text=f"does not apply: {failure.text}", role="quiet")
        if not (len(applied) or trials or failures):
            variable = program.show(self._literal.atom)
            yield Reason(f"no rule for this action changes {variable}", role="quiet")

    def _unapplied(self, applied: set[int]) -> Iterator[tuple[int, Substitution]]:
        for place, rule in enumerate(self._model.original.action_rules):
            for atom in () if place in applied else dict.fromkeys(e.atom for e in rule.effects):
                if (bound := match_atom(atom, self._literal.atom)) is not None:
                    yield place, bound

    def _probabilities(self, *truths: int) -> list[float]:
        return self._step.before.truth_probabilities(
            self._step.logic.diagrams, [int(t) for t in truths]
        )

    def _instance(self, instance: int, effects: Ids) -> Reason:
        instances, resolution, logic = self._instances, self._step.resolution, self._step.logic
        live = resolution.live[effects]
        reserved = logic.both(live, resolution.reserved[instances.target[effects]])
        applies, remains, changes, beaten = self._probabilities(
            resolution.applies[instance],
            resolution.remains[instance],
            logic.any(live),
            logic.any(reserved),
        )
        beaten *= not instances.certain[effects[0]]
        rules, symbols = self._model.rules, self._model.symbols
        offers = ", ".join(
            f"{self._model.original.show(symbols.literal(atom, value))} with {number(probability)}"
            for atom, value, probability in zip(
                instances.atom[instances.target[effects]].tolist(),
                instances.value[effects].tolist(),
                rules.probabilities[instances.slot[effects]].tolist(),
                strict=True,
            )
        )
        cases: list[tuple[float, str, Role]] = [
            (changes - beaten, f"applies: {offers}", "good"),
            (applies - remains, "set aside by a more specific rule", "warning"),
            (beaten, "gives way to a certain rule", "warning"),
            (remains - changes, "applies, but its effect already holds", "plain"),
        ]
        cases = [case for case in cases if case[0] > TOLERANCE] or [(0, "applies", "quiet")]
        texts = (
            text
            if probability > 1 - TOLERANCE
            else f"{text} (in {number(100 * probability)}% of states)"
            for probability, text, _ in cases
        )
        overriders = self._overriders(instance) if applies - remains > TOLERANCE else ()
        return self._cited(instance, "; ".join(texts), cases[0][2], overriders)

    def _overriders(self, instance: int) -> tuple[Reason, ...]:
        instances, applies = self._instances, self._step.resolution.applies
        specific = instances.specific[instances.instance[instances.general] == instance]
        specific = specific[applies[instances.instance[specific]] != FALSE_ID]
        atoms = instances.atom[instances.target[specific]].tolist()
        disputed = dict(zip(instances.instance[specific].tolist(), atoms, strict=True))
        return tuple(
            self._cited(other, f"overrides it on {self._model.atoms.text(atom)}", "plain")
            for other, atom in islice(disputed.items(), _SHOWN)
        )

    def _trials(self) -> Iterator[Reason]:
        instances, step = self._instances, self._step
        for row in self._about[instances.item].nonzero()[0].tolist():
            one = slice(row, row + 1)
            watched, wanted = instances.atom[instances.watched[one]], instances.wanted[one]
            due = step.logic.test(step.states[0][watched], "!=", wanted)
            (tried,) = self._probabilities(
                *step.logic.both(step.resolution.applies[instances.trial[one]], due)
            )
            effect = self._model.original.show(self._model.symbols.literal(watched[0], wanted[0]))
            if tried > TOLERANCE:
                probability = (
                    "" if tried > 1 - TOLERANCE else f" (in {number(100 * tried)}% of states)"
                )
                text = f"tried{probability}: the item is true if {effect} now holds"
                yield self._cited(int(instances.trial[row]), text, "good")

    def _cited(
        self, instance: int, text: str, role: Role, children: tuple[Reason, ...] = ()
    ) -> Reason:
        matches, rules = self._instances.matches, self._model.rules
        rule, variables = rules.all[matches.rule[instance]], rules.variables[matches.rule[instance]]
        values = (self._model.constants.values[value] for value in matches.bindings[instance])
        pairs = zip(variables, values, strict=False)
        bindings = ", ".join(f"{v} = {printer.term(value)}" for v, value in pairs)
        detail = written(rule) + (f"\nwith {bindings}" if bindings else "")
        return Reason(text, detail, rule.span, children, role)
