"""The learned file: rules fitted as the interpreter reads them, in order, with their counts."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from attrs import evolve, frozen

from ruledsl.data.trace import Trace
from ruledsl.diagnostics import Diagnostic, Span, did_you_mean, plural
from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.terms import Named
from ruledsl.learning.traces.clauses.findings import Clause, frees_of, unspoken
from ruledsl.learning.traces.clauses.writing import Writer
from ruledsl.learning.traces.fitting import fit_identified
from ruledsl.learning.traces.growing.items import Item
from ruledsl.program.build import build
from ruledsl.program.includes import Readers
from ruledsl.syntax import tree
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Statement

_NO_FILES = typing.cast(Readers, None)  # learned statements include and load nothing


@frozen
class LearnedFile:
    lines: tuple[Statement | str, ...]
    """A text is a comment, and an empty one a blank line."""
    notes: tuple[Diagnostic, ...] = ()


class Report:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.heading = [f"Learned from {plural(len(trace), 'step')}."]
        self.notes = list(trace.warnings)
        if trace.doubtful:
            message = f"{plural(trace.doubtful, 'frame')} in doubt"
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

    def too_small(self) -> LearnedFile:
        trace = self.trace
        reason = f"it has {plural(len(trace), 'step')}"
        if len(trace) and (trace.before == trace.after).all():
            reason = f"nothing changes in its {plural(len(trace), 'step')}"
        message = f"the log is too small to support any rule: {reason}"
        self._note("small-log", message, "log more steps, or raise --significance")
        arities = dict(sorted((atom.name, len(atom.args)) for atom in trace.actions))
        lines = (*self.heading, "That is too few to support any rule.", *_declared(arities, []))
        return LearnedFile(lines, tuple(self.notes))

    def of(
        self, log: Log, trace: Trace, clauses: list[Clause], items: Mapping[str, Item]
    ) -> LearnedFile:
        """`trace` is the log's without its items."""
        clauses = sorted(clauses, key=lambda clause: _place(log, clause))
        draft = _statements(log, dict.fromkeys(clauses, ""), items)
        program = build([line for line in draft if isinstance(line, Statement)], _NO_FILES)
        fitted = fit_identified(program, trace)
        tried = dict(
            _refitted(log, clause, fitted.probabilities[k], fitted.counts[k])
            for k, clause in enumerate(clauses)
            if k in fitted.counts
        )
        acting = [clause for clause in tried if clause.acts]
        kept = {c: text for c, text in tried.items() if c.acts or any(map(c.overrides, acting))}
        for name in sorted(log.fluents - {h.pattern.name for c in acting for h in c.heads}):
            if log.facts[name].valued:
                message = f"no rule sets {name}: it takes too many values, each too seldom"
                self._note("unmodelled", message, "to predict it, log it rounded or in bands")
        lines = _statements(log, kept, items)
        return LearnedFile((*self.heading, *lines), tuple(self.notes))


def _place(log: Log, clause: Clause) -> tuple[object, ...]:
    """By action, then the certain rules, then by effect with each rule before its exceptions."""
    names = [] if clause.certain else sorted({head.pattern.name for head in clause.heads})
    terms = (term for feature in clause.body for term in feature.given)
    named = (log.constants[term.code] for term in terms if isinstance(term, Named))
    return clause.action or "", names, len(clause.body), [(isinstance(c, str), c) for c in named]


def _refitted(
    log: Log, clause: Clause, probabilities: Sequence[float], counts: Sequence[float]
) -> tuple[Clause, str]:
    """With its counts. What never happened is still named, since that may stop another rule."""
    own = zip(probabilities, counts, clause.outcomes, strict=False)
    drawn = sorted(((p, count, heads) for p, count, (_, heads) in own if p), key=lambda o: -o[0])
    stopped = unspoken(log, clause.heads, ((p, heads) for p, _, heads in drawn))
    drawn += [(0.0, 0.0, stopped)] if stopped else []
    comment = f"{', '.join(f'{count:.0f}' for _, count, _ in drawn)} of {sum(counts):.0f}"
    return evolve(clause, outcomes=tuple((p, heads) for p, _, heads in drawn)), comment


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
    paragraphs: list[Sequence[Statement]] = [writer.definitions, hidden]
    paragraphs += [list(own) for _, own in groupby(rules, lambda r: r.action and r.action.name)]
    for paragraph in paragraphs:
        if paragraph:
            yield ""
            yield from paragraph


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
