"""The commands that question the knowledge base."""

from typing import Any

from attrs import evolve

from ruledsl.api.draft import parse_entries
from ruledsl.belief.options import DEFAULTS, InferenceOptions
from ruledsl.repl.session import Session
from ruledsl.shell.dialogue import converse
from ruledsl.shell.options import joint_values


def infer(
    session: Session,
    text: str,
    top: int | None = None,
    query: tuple[str, ...] = (),
    set: tuple[str, ...] = (),
    joint: bool = False,
    **options: Any,
) -> None:
    """What is probably so; also `? PATTERN`.

    A pattern is a name, an atom with `_` for any argument, or a conjunction: `Flies`,
    `Path(n1, _)`, `Flu & ~Cold`. After a step, the predicted states are what the rules read.
    """
    kb, world, query = session.kb, session.state.world, (*filter(None, [text]), *query)
    if joint:
        session.console.show(joint_values(kb, query, top, options, set=set, state=world))
    elif not query and not set and top is None and InferenceOptions.of(**options) == DEFAULTS:
        session.console.show(session.state.beliefs)
    else:
        session.console.show(kb.infer((), query, set=set, state=world, top=top, **options))


def why(session: Session, text: str, **options: Any) -> None:
    """Why a proposition is believed, or why not. Without one, every rule that fired."""
    session.console.show(session.kb.explain(text, state=session.state.world, **options))


def match(session: Session, text: str) -> None:
    """The bindings that fit a rule or some conditions.

    Give a rule whole, or by its number in :list.
    In conditions, a name that is no object or value is a logical variable: `:match On(x, y)`.
    """
    session.console.show(session.kb.match(text, state=session.state.world))


def list_(session: Session, text: str) -> None:
    """The statements, or those that mention a name."""
    session.console.show(session.kb.listing(text))


def conflicts(session: Session) -> None:
    """The beliefs on which rules disagree."""
    beliefs = session.state.beliefs
    session.console.warn(beliefs.warnings)
    if beliefs.conflicts:
        session.console.show(beliefs.conflicts)
    elif not beliefs.warnings:
        session.note("No conflicts.")


def lint(session: Session) -> None:
    """Look for slips and silently wrong answers."""
    session.console.show(session.kb.lint(ignore="detached-arrow"))


def ask(session: Session, goal: str, **options: Any) -> None:
    """Answer the questions that tell most.

    Answer with a value, a probability, `unknown`, `why` or `stop`. The answers stay, as facts.
    """
    console = session.console
    consultation = converse(
        session.kb.ask(goal, state=session.state.world, **options),
        lambda question: console.ask(str(question), question.choices),
        console.show,
    )
    if facts := consultation.facts:
        before, memory = session.state, consultation.memory
        if before.world:
            from ruledsl.dynamics.beliefs.memory import AfterSteps

            assert isinstance(memory, AfterSteps)
            before, facts = evolve(before, world=memory.state), tuple(memory.facts)
        entries = parse_entries("".join(f"{fact}\n" for fact in facts), "<answers>")
        session.state = before.edited(session.kb.add_entries(entries), facts)
        session.note("The answers stay as facts; :undo forgets them.")
