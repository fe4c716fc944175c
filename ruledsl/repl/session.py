"""What a session holds, and how it reaches its user."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from attrs import define, evolve, field, frozen

from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.display.parts import Part, Result, Styled
from ruledsl.repl.draft import Draft
from ruledsl.repl.sources import in_state
from ruledsl.syntax.diagnostics import Diagnostic, RuleError
from ruledsl.syntax.tree import Fact

if TYPE_CHECKING:
    from ruledsl.belief.beliefs import Beliefs
    from ruledsl.dynamics.distribution import Distribution

UNDO_DEPTH = 200


class Console(Protocol):
    def show(self, result: Result) -> None: ...

    def warn(self, diagnostics: Iterable[Diagnostic]) -> None: ...

    def ask(self, question: str, choices: Sequence[str]) -> str:
        """The user's answer; EOFError if there is none."""

    def confirm(self, question: str) -> bool | None:
        """None if there is nobody to ask."""


@frozen
class Reply(Result):
    said: Sequence[Part]

    def parts(self) -> Iterable[Part]:
        return self.said


@frozen(eq=False, slots=False)
class State:
    """All that `:undo` takes back."""

    draft: Draft
    world: Distribution | None = None
    """None until something is done or seen."""
    steps: int = 0
    log: tuple[dict[str, Any], ...] = ()
    """The sampled steps, as lines of a trace."""
    episode: int = 0

    @cached_property
    def kb(self) -> KnowledgeBase:
        """The rules, with the present state as their facts."""
        return self._reading(()) if self.world else self.draft.kb

    def kb_for(self, names: Iterable[str]) -> KnowledgeBase:
        """The same, for a question about these names."""
        defined = self.draft.program.defined.keys() & names
        return self._reading(defined) if defined and self.world else self.kb

    def _reading(self, names: Iterable[str]) -> KnowledgeBase:
        return KnowledgeBase(in_state(self.draft.program, self.present, names))

    @cached_property
    def beliefs(self) -> Beliefs:
        return self.kb.infer()

    @cached_property
    def present(self) -> Distribution:
        return self.world or self.draft.kb.start()

    def edited(self, draft: Draft, facts: Sequence[Fact] = ()) -> State:
        """The same moment under other rules, with `facts` holding now."""
        world = self.world and self.world.under(draft.program, facts)
        return evolve(self, draft=draft, world=world, episode=self.episode + bool(facts))

    def restarted(self) -> State:
        return State(self.draft, log=self.log, episode=self.episode + 1)


@define(eq=False)
class Session:
    console: Console
    state: State = field(factory=lambda: State(Draft.empty()))
    seed: int = 0
    past: list[tuple[str, State]] = field(factory=list)
    """Each input that changed the state, and the state before it."""
    on_disk: dict[str, str] = field(factory=dict)
    """The text of each file when it was last read or written, by its real path."""
    unfinished: str | None = None
    """What the editor last gave back, if that had faults and is in no file."""
    saves: int = 0
    over: bool = False

    @property
    def draft(self) -> Draft:
        return self.state.draft

    def say(self, *parts: Part) -> None:
        self.console.show(Reply(parts))

    def note(self, text: str) -> None:
        self.say(Styled(text, "quiet"))

    @contextmanager
    def undoable(self, label: str) -> Iterator[None]:
        """A fault or an interrupt in the block leaves the state as it was."""
        before, depth, saves = self.state, len(self.past), self.saves
        try:
            yield
        except BaseException:
            self.state = before
            raise
        if self.state is not before and (len(self.past), self.saves) == (depth, saves):
            # A fresh copy holds none of the answers that were worked out in that state.
            self.past = [*self.past[1 - UNDO_DEPTH :], (label, evolve(before))]

    def saved_text(self) -> str:
        texts = (self.on_disk[os.path.realpath(file)] for file in self.draft.files)
        return "".join(text.removesuffix("\n") + "\n" for text in texts if text)


def refusal(message: str, hint: str = "") -> RuleError:
    """A fault of the command that is running, which gives it its place."""
    return RuleError(Diagnostic("command", message, hint=hint))
