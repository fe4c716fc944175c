"""The learned file: rules fitted as the interpreter reads them, in order, with their counts."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from attrs import evolve, frozen

from ruledsl.data.trace import Trace
from ruledsl.learning.traces.findings import Clause, frees_of
from ruledsl.learning.traces.fitting import fit_identified
from ruledsl.learning.traces.items import Item
from ruledsl.learning.traces.log import Log
from ruledsl.learning.traces.terms import Rule, closed
from ruledsl.learning.traces.writing import Writer
from ruledsl.program.build import build
from ruledsl.program.includes import Readers
from ruledsl.syntax import tree
from ruledsl.syntax.diagnostics import Diagnostic, Span, did_you_mean
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Statement

_NO_FILES = typing.cast(Readers, None)  # learned statements include and load nothing


@frozen
class Learned:
    lines: tuple[Statement | str, ...]
    """A text is a comment, and an empty one a blank line."""
    notes: tuple[Diagnostic, ...] = ()


class Report:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.heading = [f"Learned from {_plural(len(trace), 'step')}."]
        self.notes = list(trace.warnings)
        if trace.doubtful:
            message = f"{_plural(trace.doubtful, 'frame')} in doubt"
            self._note("doubtful-frames", message, "the most probable percept of each was taken")
            self.heading.append(f"{message}: the most probable percept of each was taken.")

    def _note(self, code: str, message: str, hint: str) -> None:
        self.notes.append(Diagnostic(code, message, Span.at(self.trace.path), hint, "warning"))

    def check_near(self, near: Mapping[str, Sequence[str]]) -> None:
        known = self.trace.arities
        for name in (name for own, others in near.items() for name in (own, *others)):
            if name not in known:
                hint = did_you_mean(name, known, "list variables by name, without arguments")
                self._note("near", f"--near lists {name}, which the log never shows", hint)

    def note_matching(self) -> None:
        self.heading.append("Objects were matched from frame to frame by their likeness.")

    def note_flicker(self, missing: float) -> None:
        message = (
            f"about {missing:.1%} of true atoms are missing from a frame, and false ones turn up"
        )
        self._note("noisy-log", message, "the rules describe the log with those errors mended")
        self.heading.append(
            f"Errors of observation ({missing:.1%} of true atoms) were mended first."
        )

    def too_small(self) -> Learned:
        trace = self.trace
        reason = f"it has {_plural(len(trace), 'step')}"
        if len(trace) and (trace.before == trace.after).all():
            reason = f"nothing changes in its {_plural(len(trace), 'step')}"
        message = f"the log is too small to support any rule: {reason}"
        self._note("small-log", message, "log more steps, or raise --significance")
        arities = dict(sorted((atom.name, len(atom.args)) for atom in trace.actions))
        lines = (*self.heading, "That is too few to support any rule.", *_declared(arities, []))
        return Learned(lines, tuple(self.notes))

    def of(
        self, log: Log, trace: Trace, clauses: list[Clause], items: Mapping[str, Item]
    ) -> Learned:
        """`trace` is the log's without its items."""
        clauses = sorted(clauses, key=lambda clause: (clause.action or "", _weight(clause)))
        draft = _statements(log, dict.fromkeys(clauses, ""), items)
        fitted = fit_identified(
            build([s for s in draft if isinstance(s, Statement)], _NO_FILES), trace
        )
        tried = {
            _refitted(clause, fitted.probabilities[k]): _counts(clause, fitted.counts[k])
            for k, clause in enumerate(clauses)
            if k in fitted.counts
        }
        acting = [r for clause in tried if any(p for p, _ in clause.outcomes) for r in clause.rules]
        kept = {c: text for c, text in tried.items() if _matters(c, acting)}
        for effect in log.effects:
            if log.facts[effect.name].valued and not any(
                r.head.pattern.name == effect.name for r in acting
            ):
                message = f"no rule sets {effect.name}: it takes too many values, each too seldom"
                self._note(
                    "unmodelled",
                    message,
                    "round it or band it to predict it; conditions still read it",
                )
        lines = _statements(log, {_pointed(c, list(kept)): text for c, text in kept.items()}, items)
        return Learned((*self.heading, *lines), tuple(self.notes))


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _weight(clause: Clause) -> tuple[bool, list[str], int]:
    names = [] if clause.certain else sorted(head.pattern.name for head in clause.heads)
    return not clause.certain, names, len(clause.body)


def _refitted(clause: Clause, probabilities: Sequence[float]) -> Clause:
    """An outcome that never happens is kept only if it was there to stop something."""
    pairs = list(zip(probabilities, clause.outcomes, strict=True))
    outcomes = [(p, heads) for p, (was, heads) in pairs if p or not was]
    return evolve(clause, outcomes=tuple(outcomes or [(0.0, clause.heads)]))


def _counts(clause: Clause, counts: Sequence[float]) -> str:
    pairs = zip(counts, clause.outcomes, strict=False)
    drawn = [f"{count:.0f}" for count, (was, _) in pairs if count or not was]
    return f"{', '.join(drawn or '0')} of {sum(counts):.0f}"


def _matters(clause: Clause, acting: Sequence[Rule]) -> bool:
    if any(probability for probability, _ in clause.outcomes):
        return True
    return any(rule.overrides(other) for rule in clause.rules for other in acting)


def _pointed(clause: Clause, clauses: Sequence[Clause]) -> Clause:
    """Beside a wider rule for the opposite effect, a rule says that its own effect is unmet."""

    def is_contrary(own: Clause) -> bool:
        rivals = (rule for other in clauses for rule in other.rules)
        (rule,) = own.rules
        return any(r.head.sign != rule.head.sign and rule.overrides(r) for r in rivals)

    if len(clause.heads) > 1 or clause.certain:
        return clause
    (rule,) = clause.rules
    kin = [
        c for c in clauses if any(r.head.sign == rule.head.sign and r.covers(rule) for r in c.rules)
    ]
    if is_contrary(clause) and all(len(c.heads) == 1 and not c.certain for c in kin):
        return evolve(clause, body=closed((*clause.body, rule.unmet)))
    return clause


def _statements(
    log: Log, clauses: Mapping[Clause, str], items: Mapping[str, Item]
) -> Iterator[Statement | str]:
    trials = {name: Clause.of(item.trial, 1) for name, item in items.items()}
    writer = Writer(log, [*clauses, *trials.values()])
    rules = [evolve(writer.rule(clause), comment=comment) for clause, comment in clauses.items()]
    hidden: list[Statement] = []
    for name, trial in trials.items():
        rule = writer.rule(trial)
        assert rule.action is not None
        prior = tree.Fact((tree.Percept(items[name].prior, (Literal(Atom(name)),)),))
        hidden.append(tree.Item(name, rule.conditions, rule.action, rule.effects[0]))
        hidden.append(evolve(prior, comment="when an episode starts"))
    written = [*writer.definitions, *hidden, *rules]
    ranging = any(head.sign and frees_of(head) for clause in clauses for head in clause.heads)
    unlisted = [log.constants[code] for code in log.unlisted.tolist()] if ranging else []
    if objects := tuple(dict.fromkeys([*sorted(unlisted, key=str), *_lettered(written)])):
        yield from ("", tree.ObjectDeclaration(objects))
    yield from _declared(log.arities, rules)
    by_action = (list(own) for _, own in groupby(rules, lambda r: r.action and r.action.name))
    for paragraph in (writer.definitions, hidden, *by_action):
        if paragraph:
            yield from ("", *paragraph)


def _declared(arities: Mapping[str, int], rules: Sequence[ActionRule]) -> Iterator[Statement | str]:
    named = {rule.action.name for rule in rules if rule.action}
    if others := [Atom(name, ("_",) * n) for name, n in arities.items() if name not in named]:
        yield from ("", tree.ActionDeclaration(tuple(others)))


def _lettered(statements: Sequence[Statement]) -> list[str]:
    """The objects that rules name by one letter, which could be taken for a forgotten variable."""
    parts = (part for s in statements for part in (*tree.conditions_of(s), *tree.stated_by(s)))
    atoms = [part.atom for part in parts if isinstance(part, Literal)]
    atoms += [s.action for s in statements if isinstance(s, ActionRule | tree.Item) and s.action]
    terms = (term for atom in atoms for term in atom.args if isinstance(term, str))
    return sorted({term for term in terms if len(term) == 1})
