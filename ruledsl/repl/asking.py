"""Commands that question the knowledge base."""

from typing import Any

from ruledsl.display.parts import Cell, Grid, Styled
from ruledsl.program.queries import pattern
from ruledsl.repl.draft import entries_of
from ruledsl.repl.session import Session, refusal
from ruledsl.syntax.constants import constant
from ruledsl.syntax.diagnostics import Block, did_you_mean
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.tree import Statement


def infer(session: Session, text: str, method: str, independent: bool) -> None:
    """What is probably so; also `? PATTERN`.

    A pattern is a name or an atom, with `_` for any argument: `Flies`, `Path(n1, _)`.
    After a step, the predicted state is what the rules read.
    """
    if (text, method, independent) == ("", "auto", False):
        session.console.show(session.state.beliefs)
        return
    query = [text] if text else []
    kb = session.state.kb_for(pattern(session.draft.program, one).name for one in query)
    session.console.show(kb.infer(query=query, method=method, independent=independent))


def why(session: Session, text: str, **settings: Any) -> None:
    """Why a proposition is believed, or why not."""
    state, program = session.state, session.draft.program
    if state.world and pattern(program, text).name not in program.concluded:
        session.console.show(state.world.explain(text))
    else:
        session.console.show(state.kb.explain(text, **settings))


def list_(session: Session, text: str) -> None:
    """The statements, or those that mention a name."""
    draft = session.draft
    numbers = {id(statement): n for n, statement in enumerate(draft.statements, 1)}
    statements = [*draft.statements, *draft.included]
    if text:
        statements = _mentioning(text, statements)
    rows: list[tuple[Cell, ...]] = [
        (
            numbers.get(id(statement), ""),
            str(statement),
            Styled("" if id(statement) in numbers else statement.span.path, "quiet"),
        )
        for statement in statements
    ]
    session.say(Grid(("number", "statement", "file"), rows, labelled=False))
    if not rows:
        session.note("There are no statements yet.")


def _mentioning(text: str, statements: list[Statement]) -> list[Statement]:
    def names(block: Block) -> list[str]:
        found = tokens(block, statement=block.path != "")
        return [
            str(constant(t.text.strip('"')))
            for t in found
            if t.type in ("NAME", "STRING", "NUMBER")
        ]

    wanted = set(names(Block("", 1, text)))
    mentioned = [set(names(statement.span.block)) for statement in statements]
    found = [s for s, used in zip(statements, mentioned, strict=True) if wanted and wanted <= used]
    if not found:
        raise refusal(
            f"nothing mentions {text}", did_you_mean(text, sorted(set().union(*mentioned)))
        )
    return found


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
    session.console.show(session.draft.kb.lint(ignore="detached-arrow"))


def ask(session: Session, goal: str, **settings: Any) -> None:
    """Answer the questions that tell most.

    Answer with a value, a probability, `unknown`, `why` or `stop`. The answers stay, as facts.
    """
    from ruledsl.commands.ask import converse

    console = session.console
    consultation = converse(
        session.state.kb.ask(goal, **settings),
        lambda question: console.ask(str(question), question.choices),
        console.show,
    )
    if facts := consultation.facts:
        entries = entries_of("".join(f"{fact}\n" for fact in facts), "<answers>")
        session.state = session.state.edited(session.draft.adding(entries), facts)
        session.note("The answers stay as facts; :undo forgets them.")
