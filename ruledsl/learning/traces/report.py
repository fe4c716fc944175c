"""The learned file: its rules, refitted by the interpreter and sorted, with counts and warnings."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.data.trace import Trace
from ruledsl.diagnostics import Diagnostic, Span, did_you_mean, plural
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.learning.learned import Learned
from ruledsl.learning.traces.clauses.clause import ActionClause, unclaimed
from ruledsl.learning.traces.clauses.writer import DONE, ClauseWriter
from ruledsl.learning.traces.fitting import fit_identified
from ruledsl.learning.traces.items import SyntheticItem
from ruledsl.learning.traces.relational.features import Named
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.rewards import Payoffs
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.settings import TraceSettings
from ruledsl.program.build import build
from ruledsl.program.includes import Readers
from ruledsl.program.model import Program
from ruledsl.syntax import tree
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Statement

_NO_FILES = typing.cast(Readers, None)  # learned statements include and load nothing

_Line = Statement | str


def preamble(
    trace: Trace, settings: TraceSettings, matched: bool = False, miss_rate: float | None = None
) -> Learned:
    """The comments that open the file, and the warnings about the input."""
    lines, notes = [f"Learned from {plural(len(trace), 'step')}."], list(trace.warnings)
    if trace.doubtful:
        message = f"{plural(trace.doubtful, 'frame')} in doubt"
        hint = "the most probable percept of each was taken"
        notes.append(_warning(trace, "doubtful-frames", message, hint))
        lines.append(f"{message}: {hint}.")
    known = trace.arities
    for name in (n for key, others in (settings.near or {}).items() for n in (key, *others)):
        if name not in known:
            message = f"--near lists {name}, which the log never shows"
            hint = did_you_mean(name, known, "list variables by name, without arguments")
            notes.append(_warning(trace, "near", message, hint))
    if matched:
        lines.append("Objects were matched from frame to frame by their likeness.")
    if miss_rate is not None:
        share = f"{miss_rate:.1%} of true atoms"
        message = f"about {share} are missing from a frame, and false ones turn up"
        hint = "the rules describe the log with those errors mended"
        notes.append(_warning(trace, "noisy-log", message, hint))
        lines.append(f"Errors of observation ({share}) were mended first.")
    return Learned(tuple(lines), tuple(notes))


def too_small(trace: Trace, heading: Learned) -> Learned:
    """A file with no rules, which says why."""
    reason = f"it has {plural(len(trace), 'step')}"
    if len(trace) and (trace.before == trace.after).all():
        reason = f"nothing changes in its {plural(len(trace), 'step')}"
    message = f"the log is too small to support any rule: {reason}"
    note = _warning(trace, "small-log", message, "log more steps, or raise --significance")
    arities = dict(sorted((atom.name, len(atom.args)) for atom in trace.actions))
    lines = "That is too few to support any rule.", *_action_declaration(arities, [])
    return Learned((*heading.lines, *lines), (*heading.notes, note))


def learned_file(
    space: HypothesisSpace,
    observed: Trace,
    clauses: Sequence[ActionClause],
    items: Mapping[str, SyntheticItem],
    payoffs: Payoffs,
    heading: Learned,
) -> Learned:
    """`observed` is the trace without the items' values, to which the probabilities are fitted."""
    log = space.log
    switches = [clause for name, item in items.items() for clause in item.clauses(name)]
    clauses = sorted([*clauses, *switches], key=lambda clause: _sort_key(log, clause))
    draft = _lines(space, dict.fromkeys(clauses, ""), items, payoffs)
    fitted = fit_identified(_program(draft), observed)
    tried: dict[ActionClause, str] = {}
    for k, clause in enumerate(clauses):
        if k in fitted.counts:
            refitted, comment = _refitted(log, clause, fitted.probabilities[k], fitted.counts[k])
            tried[refitted] = comment
        elif clause.is_zero:  # it draws nothing, but may be what overrides a certain rule
            tried[clause] = ""
        elif clause.only_keeps:
            tried[clause] = "keeps it so"
    acting = [clause for clause in tried if not clause.is_zero]
    kept = {
        clause: comment
        for clause, comment in tried.items()
        if not clause.is_zero or any(clause.overrides(c, space.specificity) for c in acting)
    }
    lines = list(_lines(space, kept, items, payoffs))
    impossible = np.isinf(Replay(_program(lines), observed).log_likelihood())
    notes = [
        *_unmodelled(log, acting),
        *_unexplained(observed, np.flatnonzero(impossible)),
        *_unexplained_endings(log, payoffs),
    ]
    comments = (f"{note.message[0].upper()}{note.message[1:]}." for note in notes)
    return Learned((*heading.lines, *comments, *lines), (*heading.notes, *notes))


def _program(lines: Iterable[_Line]) -> Program:
    return build([line for line in lines if isinstance(line, Statement)], _NO_FILES)


def _unmodelled(log: Log, acting: Sequence[ActionClause]) -> Iterator[Diagnostic]:
    """The many-valued variables that change, and that no rule sets."""
    for name in sorted(log.fluents - {head.pattern.name for c in acting for head in c.heads}):
        if log.facts[name].valued:
            message = f"no rule sets {name}: it takes too many values, each too seldom"
            hint = (
                "log it rounded or in bands; if it packs several variables into one number, "
                "log each of them, as a Recorder does with describe="
            )
            yield _warning(log.trace, "unmodelled", message, hint)


def _unexplained(trace: Trace, steps: Ids) -> Iterator[Diagnostic]:
    if len(steps):
        message = f"the rules cannot produce {plural(len(steps), 'logged step')}, taken for noise"
        hint = "this is the first; `score` shows what the rules did not expect"
        yield Diagnostic("impossible-step", message, trace.span(int(steps[0])), hint, "warning")


def _unexplained_endings(log: Log, payoffs: Payoffs) -> Iterator[Diagnostic]:
    if payoffs.endings and DONE in log.facts:
        message = f"the endings are not written, as the log has its own variable {DONE}"
        yield _warning(log.trace, "unexplained-ending", message, "rename it, or --ignore it")
    elif len(steps := payoffs.unexplained):
        message = f"the state does not show why {plural(len(steps), 'episode')} ended"
        hint = "mark a step done only if its next state ends the episode, not at a time limit"
        span = log.trace.span(int(steps[0]))
        yield Diagnostic("unexplained-ending", message, span, hint, "warning")


def _warning(trace: Trace, code: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(code, message, Span.at(trace.path), hint, "warning")


def _sort_key(log: Log, clause: ActionClause) -> tuple[object, ...]:
    """By action, then the certain rules, then by effect with each rule before its exceptions."""
    names = [] if clause.is_certain else sorted({head.pattern.name for head in clause.heads})
    terms = (term for feature in clause.body for term in feature.given)
    named = (log.constants[term.code] for term in terms if isinstance(term, Named))
    return clause.action or "", names, len(clause.body), [(isinstance(c, str), c) for c in named]


def _refitted(
    log: Log, clause: ActionClause, probabilities: Sequence[float], counts: Sequence[float]
) -> tuple[ActionClause, str]:
    """The clause with its fitted probabilities, and a comment that gives its counts.

    An effect that never happened stays at probability 0, since it may override another rule.
    """
    outcomes = zip(probabilities, counts, clause.outcomes, strict=False)
    drawn = sorted(((p, n, heads) for p, n, (_, heads) in outcomes if p), key=lambda o: -o[0])
    if stopped := unclaimed(log, clause.heads, ((p, heads) for p, _, heads in drawn)):
        drawn.append((0.0, 0.0, stopped))
    comment = f"{', '.join(f'{n:.0f}' for _, n, _ in drawn)} of {sum(counts):.0f}"
    return evolve(clause, outcomes=tuple((p, heads) for p, _, heads in drawn)), comment


def _lines(
    space: HypothesisSpace,
    clauses: Mapping[ActionClause, str],
    items: Mapping[str, SyntheticItem],
    payoffs: Payoffs,
) -> Iterator[_Line]:
    """Declarations, definitions, items, a paragraph of rules for each action, and rewards."""
    log = space.log
    trials = {name: ActionClause.of(item.trial, 1) for name, item in items.items()}
    writer = ClauseWriter(space, [*clauses, *trials.values()], payoffs.features)
    rules = [evolve(writer.rule(clause), comment=comment) for clause, comment in clauses.items()]
    hidden: list[Statement] = []
    for name, trial in trials.items():
        rule = writer.rule(trial)
        assert rule.action is not None
        prior = tree.Percept(items[name].prior, (Literal(Atom(name)),))
        hidden.append(tree.Item(name, rule.conditions, rule.action, rule.effects[0]))
        hidden.append(tree.Fact((prior,), comment="when an episode starts"))
    endings = [writer.ending(body) for body in payoffs.endings if DONE not in log.facts]
    comment = "" if payoffs.is_exact else "on average"
    rewards = [evolve(writer.reward(*paid), comment=comment) for paid in payoffs.amounts.items()]
    definitions = [*writer.glossary.definitions, *endings]
    quantifies = any(head.sign and head.frees for clause in clauses for head in clause.heads)
    unlisted = [log.constants[code] for code in log.unlisted.tolist()] if quantifies else []
    letters = _one_letter_objects([*definitions, *hidden, *rules, *rewards])
    if objects := tuple(dict.fromkeys([*sorted(unlisted, key=str), *letters])):
        yield from ("", tree.ObjectDeclaration(objects))
    yield from _action_declaration(log.arities, rules)
    by_action = (list(same) for _, same in groupby(rules, lambda r: r.action and r.action.name))
    paragraphs: list[Sequence[Statement]] = [
        _ranges(log, rules),
        definitions,
        hidden,
        *by_action,
        rewards,
    ]
    for paragraph in filter(None, paragraphs):
        yield ""
        yield from paragraph


def _ranges(log: Log, rules: Sequence[ActionRule]) -> list[tree.VarDeclaration]:
    """The logged range of each quantity that a rule calculates."""
    effects = (effect for rule in rules for effect in rule.effects)
    calculated = {effect.atom.name for effect in effects if isinstance(effect, tree.Calculation)}
    return [
        tree.VarDeclaration(Atom(name, ("_",) * log.facts[name].arity), range(q.low, q.high + 1))
        for name, q in log.quantities.items()
        if name in calculated
    ]


def _action_declaration(arities: Mapping[str, int], rules: Sequence[ActionRule]) -> Iterator[_Line]:
    """Declares the logged actions that no rule names."""
    named = {rule.action.name for rule in rules if rule.action}
    if others := [Atom(name, ("_",) * n) for name, n in arities.items() if name not in named]:
        yield from ("", tree.ActionDeclaration(tuple(others)))


def _one_letter_objects(statements: Sequence[Statement]) -> list[str]:
    """Undeclared, these would be taken for logical variables that lack a `forall`."""
    parts = (part for s in statements for part in (*tree.conditions_of(s), *tree.stated_by(s)))
    atoms = [part.atom for part in parts if isinstance(part, Literal)]
    atoms += [
        s.action
        for s in statements
        if isinstance(s, ActionRule | tree.Item | tree.Reward) and s.action
    ]
    terms = (term for atom in atoms for term in atom.args if isinstance(term, str))
    return sorted({term for term in terms if len(term) == 1})
