"""The learned file: the model under a heading, with warnings of what it leaves unexplained."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.data.trace import Trace
from ruledsl.diagnostics import Diagnostic, Span, did_you_mean, plural
from ruledsl.dynamics.rewards import DONE
from ruledsl.learning.learned import Learned
from ruledsl.learning.traces.endings import LearnedEndings
from ruledsl.learning.traces.relational.candidates import ActionClause
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.settings import TraceSettings
from ruledsl.learning.traces.world_model import WorldModel, action_declaration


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
    changes = map(_sentence, _unexplained(trace, np.flatnonzero(trace.before != trace.after)))
    lines = "That is too few to support any rule.", *changes, *action_declaration(arities, [])
    return Learned((*heading.lines, *lines), (*heading.notes, note))


def learned_file(model: WorldModel, logged: Trace, heading: Learned) -> Learned:
    log = model.space.log
    impossible = list(_unexplained(logged, np.flatnonzero(model.impossible(logged))))
    if lost := ", ".join(sorted(log.partly_observed)):
        hint = (
            f"no rule can take a value from {lost}; where having none is a state, log it as `none`"
        )
        impossible = [evolve(note, hint=hint) for note in impossible]
    notes = [
        *_unmodelled(log, [clause for clause in model.clauses if not clause.is_zero]),
        *impossible,
        *_unexplained_endings(log, model.endings),
    ]
    lines = *heading.lines, *map(_sentence, notes), *model.lines
    if logged is not model.trace:  # the heading has warned of the errors that were mended
        notes = [note for note in notes if note not in impossible]
    return Learned(lines, (*heading.notes, *notes))


def _sentence(note: Diagnostic) -> str:
    return f"{note.message[0].upper()}{note.message[1:]}."


def _unmodelled(log: Log, acting: Sequence[ActionClause]) -> Iterator[Diagnostic]:
    """The many-valued variables that change, and that no rule sets."""
    for name in sorted(log.fluents - {head.pattern.name for c in acting for head in c.heads}):
        if log.facts[name].valued:
            message = f"no rule sets {name}: it takes too many values, each too seldom"
            hint = (
                "--ignore it, or log it rounded or in bands; if it packs several variables into "
                "one number, log each of them, as a Recorder does with describe="
            )
            yield _warning(log.trace, "unmodelled", message, hint)


def _unexplained(trace: Trace, steps: Ids) -> Iterator[Diagnostic]:
    if len(steps):
        message = f"the rules cannot produce {plural(len(steps), 'logged step')}, taken for noise"
        hint = "this is the first; `score` shows what the rules did not expect"
        yield Diagnostic("impossible-step", message, trace.span(int(steps[0])), hint, "warning")


def _unexplained_endings(log: Log, endings: LearnedEndings) -> Iterator[Diagnostic]:
    if endings.bodies and DONE in log.facts:
        message = f"the endings are not written, as the log has its own variable {DONE}"
        yield _warning(log.trace, "unexplained-ending", message, "rename it, or --ignore it")
    elif len(steps := endings.unexplained):
        message = f"the state does not show why {plural(len(steps), 'episode')} ended"
        hint = "mark a step done only if its next state ends the episode, not at a time limit"
        span = log.trace.span(int(steps[0]))
        yield Diagnostic("unexplained-ending", message, span, hint, "warning")


def _warning(trace: Trace, code: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(code, message, Span.at(trace.path), hint, "warning")
