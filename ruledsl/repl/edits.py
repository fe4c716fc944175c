"""Adding and retracting statements, and showing the beliefs that an edit moves."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.api.arguments import refusal
from ruledsl.api.draft import DraftEntry, facts_in, statements_in
from ruledsl.diagnostics import RuleError, plural
from ruledsl.display.parts import Earlier, Grid, Interval, Styled
from ruledsl.program.facts import variables_of
from ruledsl.repl.session import Session, Snapshot
from ruledsl.syntax.tree import Fact, Statement

if TYPE_CHECKING:
    from ruledsl.belief.results.beliefs import Belief, Beliefs

MOST_MOVED = 12


def add(session: Session, entries: Sequence[DraftEntry]) -> None:
    kb = session.kb.add_entries(entries)
    added, facts = statements_in(entries), facts_in(entries)
    if added and not facts and len(kb.draft.statements) == len(session.draft.statements):
        session.note("That is there already.")
        return
    session.console.warn(kb.warnings)
    if len(added) == 1 and not facts:
        _note_near_duplicates(session, added[0])
    change(session, session.state.edited(kb, facts))


def _note_near_duplicates(session: Session, rule: Statement) -> None:
    for number, other in session.draft.alike(rule):
        session.note(f"Both this and {other} count now; :retract {number} takes that out.")


def retract(session: Session, text: str) -> None:
    """Take out a statement.

    Give the statement itself, or numbers from :list such as `3 5-7`. `:retract Color(a)`
    forgets whatever the facts say of that variable.
    """
    old, target, kb = session.kb, session.draft.find(text), session.kb.retract(text)
    if isinstance(target, Fact):
        session.note(f"Forgot {', '.join(map(str, dict.fromkeys(variables_of(target))))}.")
    if session.state.world and len(kb.program.facts) != len(old.program.facts):
        session.note("The facts give the first state, so this tells after :reset.")
    state = session.state.edited(kb)
    if not isinstance(target, Fact):
        first = old.draft.statements[target[0] - 1]
        shown = first if len(target) == 1 else plural(len(set(target)), "statement")
        session.note(f"Retracted {shown}")
    change(session, state)


def undo(session: Session) -> None:
    """Take back the last change or step."""
    if not session.past:
        raise refusal("there is nothing to undo")
    label, state = session.past[-1]
    session.note(f"Undid {label}")
    change(session, state)
    session.past.pop()


def clear(session: Session) -> None:
    """Start again with nothing."""
    session.state = Snapshot(session.empty_kb())
    session.note("Cleared; :undo brings it all back.")


def change(session: Session, state: Snapshot) -> None:
    """Moves to a state, and shows which beliefs moved."""
    earlier, session.state = session.state, state
    if not state.kb.program.belief_rules and not earlier.kb.program.belief_rules:
        return
    old, beliefs = map(_beliefs, (earlier, state))
    if isinstance(beliefs, RuleError) and not isinstance(old, RuleError):
        # The statements are valid, so keep them: the next one may fix the fault.
        session.console.warn(evolve(fault, severity="warning") for fault in beliefs.diagnostics)
    if isinstance(beliefs, RuleError) or isinstance(old, RuleError):
        return
    session.console.warn(w for w in beliefs.warnings if w not in old.warnings)
    moved = [pair for pair in beliefs.moved(old) if _interval(pair[0]) != _interval(pair[1])]
    rows = [
        (
            next(filter(None, (now, was))).proposition,
            _interval(now),
            Earlier(_interval(was)),
            Styled(now.caveat if now else "", "warning" if now and now.conflict else "quiet"),
        )
        for was, now in moved[:MOST_MOVED]
    ]
    session.say(Grid(("proposition", "belief", "before", "note"), rows, labelled=False))
    if len(moved) > MOST_MOVED:
        session.note(f"... and {len(moved) - MOST_MOVED:,} more; :infer lists every belief.")


def _beliefs(state: Snapshot) -> Beliefs | RuleError:
    try:
        return state.beliefs
    except RuleError as error:
        return error


def _interval(belief: Belief | None) -> Interval:
    return Interval(belief.lower, belief.upper) if belief else Interval(0, 1)
