"""The commands that learn, fit and score, from a file or from the steps sampled so far."""

from typing import Any

from attrs import evolve

from ruledsl.api.arguments import refusal
from ruledsl.api.data_kinds import is_rule_source
from ruledsl.api.learn import learn as learn_rules
from ruledsl.data.options import ReadOptions
from ruledsl.diagnostics import plural
from ruledsl.display.parts import Grid, Styled, number
from ruledsl.repl.files import current_text, path_in
from ruledsl.repl.session import Session
from ruledsl.shell.output import save_plot
from ruledsl.shell.status import progress
from ruledsl.syntax.tree import ActionRule, BeliefRule, Statement


def learn(session: Session, path: str, replace: bool, reading: ReadOptions, **options: Any) -> None:
    """Learn rules from data, and add them.

    With no file, it learns from the sampled steps. Those came from the action
    rules that are here, so what it finds is only shown, unless you give --replace.
    """
    kb, data = session.kb, _data(session, path, reading)
    with progress() as report:
        learned = learn_rules(
            data,
            **options,
            like=kb,
            reading=reading.over(kb.program.reading),
            limits=kb.program.limits,
            progress=report,
        )
    session.console.show(learned)
    rules = sum(isinstance(s, BeliefRule | ActionRule) for s in learned.statements)
    if rules and (path or replace):
        session.state = session.state.edited(kb.add_learned(learned, replace=replace))
        session.note(f"Added {plural(rules, 'rule')}.")
    elif rules:
        session.note(
            "Not added, as they would double the rules that made the steps; see --replace."
        )


def fit(session: Session, path: str, reading: ReadOptions, **options: Any) -> None:
    """Re-estimate the probabilities from data.

    With no file, it reads the sampled steps.
    """
    with progress() as report:
        fitted = session.kb_reading(reading).fit(
            _data(session, path, reading), **options, progress=report
        )
    session.console.warn(fitted.warnings)
    rows = [
        (str(new), Styled(f"was {_probabilities(old)}", "quiet"))
        for old, new in zip(session.draft.statements, fitted.draft.statements, strict=True)
        if new != old
    ]
    session.say(Grid(("rule", "was"), rows, labelled=False))
    session.note(f"Changed {plural(len(rows), 'rule')}.")
    if rows:
        session.state = session.state.edited(fitted.with_reading(session.kb.program.reading))


def score(
    session: Session, path: str, reading: ReadOptions, plot: str | None, **options: Any
) -> None:
    """How well the rules predict data.

    With no file, it reads the sampled steps.
    """
    options["known"] = [_data(session, facts, reading) for facts in options["known"]]
    result = session.kb_reading(reading).score(_data(session, path, reading), **options)
    session.console.show(result)
    if plot and session.scratch is None:  # a test writes no file
        save_plot(result, path_in(plot), [path])


def _probabilities(rule: Statement) -> str:
    parts = rule.outcomes if isinstance(rule, ActionRule) else [rule]
    return " | ".join(number(getattr(part, "probability", 1)) for part in parts)


def _data(session: Session, path: str, reading: ReadOptions) -> object:
    if session.scratch and is_rule_source(path):  # it may be, or include, a file that a test saved
        path, kb = path_in(path), session.empty_kb()
        kb = kb.with_reading(reading.over(kb.program.reading))
        return evolve(kb.add_file(path, current_text(session, path)), path=path)
    if path:
        return path_in(path)
    if not session.state.log:
        raise refusal("no steps have been sampled", "name a file, or take steps with :sample")
    return list(session.state.log)
