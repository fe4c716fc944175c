"""Adding and taking back statements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.display.parts import Grid, Interval, Styled, plain
from ruledsl.program.facts import variables_of
from ruledsl.program.queries import unknown_names
from ruledsl.repl.draft import Draft, Entry, but_for_probabilities, entries_of
from ruledsl.repl.session import Session, State, refusal
from ruledsl.syntax.diagnostics import RuleError, nearest, plural
from ruledsl.syntax.tree import Fact, Statement

if TYPE_CHECKING:
    from ruledsl.belief.beliefs import Belief, Beliefs

MOST_MOVED = 12

_NUMBERS = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def add(session: Session, entries: Sequence[Entry]) -> None:
    before = session.draft
    if entries and entries[0].text.startswith("-") and _ends_in_fact(before):
        # In a file, a base rate right under a fact looks like a rule that has come apart.
        entries = [Entry("\n", None, entries[0].source), *entries]
    draft = before.adding(entries)
    added = [entry.statement for entry in entries if entry.statement]
    facts = [statement for statement in added if isinstance(statement, Fact)]
    if added and not facts and len(draft.statements) == len(before.statements):
        session.note("That is there already.")
        return
    session.console.warn(
        warning for warning in unknown_names(before.program, facts) if warning.hint
    )
    if len(added) == 1 and not facts:
        _note_twin(session, added[0])
    change(session, session.state.edited(draft, facts))


def _ends_in_fact(draft: Draft) -> bool:
    return any(isinstance(entry.statement, Fact) for entry in draft.entries[-1:])


def _note_twin(session: Session, rule: Statement) -> None:
    shape = but_for_probabilities(rule)
    for number, other in enumerate(session.draft.statements, 1):
        if but_for_probabilities(other) == shape:
            session.note(f"Both this and {other} count now; :retract {number} takes that out.")


def change(session: Session, state: State) -> None:
    """Moves to a state, and shows which beliefs moved."""
    earlier, session.state = session.state, state
    if not state.draft.program.belief_rules and not earlier.draft.program.belief_rules:
        return
    old, beliefs = map(_beliefs, (earlier, state))
    if isinstance(beliefs, RuleError) and not isinstance(old, RuleError):
        # The statements are sound, and the next one may well mend this.
        session.console.warn(evolve(fault, severity="warning") for fault in beliefs.diagnostics)
    if isinstance(beliefs, RuleError) or isinstance(old, RuleError):
        return
    session.console.warn(w for w in beliefs.warnings if w not in old.warnings)
    moved = [pair for pair in beliefs.moved(old) if _interval(pair[0]) != _interval(pair[1])]
    rows = [
        (
            next(filter(None, (now, was))).proposition,
            _interval(now),
            Styled(f"was {plain(_interval(was))}", "quiet"),
            Styled(now.note if now else "", "warning" if now and now.conflict else "quiet"),
        )
        for was, now in moved[:MOST_MOVED]
    ]
    session.say(Grid(("proposition", "belief", "before", "note"), rows, labelled=False))
    if len(moved) > MOST_MOVED:
        session.note(f"... and {len(moved) - MOST_MOVED:,} more; :infer lists every belief.")


def _beliefs(state: State) -> Beliefs | RuleError:
    try:
        return state.beliefs
    except RuleError as error:
        return error


def _interval(belief: Belief | None) -> Interval:
    return Interval(belief.lower, belief.upper) if belief else Interval(0, 1)


def numbered(draft: Draft, text: str) -> list[Statement] | None:
    """The statements that `3 5-7` stands for in `:list`; None if the text is no such thing."""
    ranges = [_NUMBERS.fullmatch(word) for word in text.replace(",", " ").split()]
    if not ranges or not all(ranges):
        return None
    chosen: list[Statement] = []
    for match in filter(None, ranges):
        first, last = int(match[1]), int(match[2] or match[1])
        if not 1 <= first <= last <= len(draft.statements):
            hint = f":list shows {plural(len(draft.statements), 'statement')}"
            raise refusal(f"there is no statement {match[0]}", hint)
        chosen += draft.statements[first - 1 : last]
    return chosen


def statement_in(text: str) -> Statement:
    found = [entry.statement for entry in entries_of(text, "<statement>") if entry.statement]
    if len(found) != 1:
        raise refusal("expected one statement")
    return found[0]


def retract(session: Session, text: str) -> None:
    """Take out a statement.

    Give the statement itself, or numbers from :list such as `3 5-7`. `:retract Color(a)`
    forgets whatever the facts say of that variable.
    """
    draft = session.draft
    chosen = numbered(draft, text)
    if chosen is None:
        wanted = statement_in(text)
        chosen = [statement for statement in draft.statements if statement == wanted]
        if not chosen and isinstance(wanted, Fact) and _is_stated(draft, wanted):
            session.note(f"Forgot {', '.join(map(str, dict.fromkeys(variables_of(wanted))))}.")
            return change(session, _without(session, draft.without_facts_on(wanted)))
        if not chosen:
            raise _absent(draft, wanted)
    unwanted = set(map(id, chosen))
    state = _without(session, draft.without(lambda statement: id(statement) in unwanted))
    shown = str(chosen[0]) if len(chosen) == 1 else plural(len(unwanted), "statement")
    session.note(f"Retracted {shown}")
    return change(session, state)


def _without(session: Session, draft: Draft) -> State:
    if session.state.world and len(draft.program.facts) != len(session.draft.program.facts):
        session.note("The facts give the first state, so this tells after :reset.")
    return session.state.edited(draft)


def _is_stated(draft: Draft, fact: Fact) -> bool:
    stated = (variables_of(s) for s in draft.statements if isinstance(s, Fact))
    return not set(variables_of(fact)).isdisjoint(atom for atoms in stated for atom in atoms)


def _absent(draft: Draft, wanted: Statement) -> RuleError:
    for statement in draft.program.statements:
        if statement == wanted:
            path = statement.span.path
            return refusal(f"that is in the included file {path}", f"change it with :edit {path}")
    shape = but_for_probabilities(wanted)
    twins = (str(s) for s in draft.statements if but_for_probabilities(s) == shape)
    near = next(twins, None) or nearest(str(wanted), map(str, draft.statements[-500:]))
    return refusal("there is no such statement", f"did you mean {near}?" if near else "see :list")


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
    session.state = State(Draft.empty(session.draft.program.limits))
    session.note("Cleared; :undo brings it all back.")
