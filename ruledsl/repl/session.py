"""A session's state and undo stack, and the console through which it reaches its user."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from attrs import define, evolve, field, frozen

from ruledsl.api.draft import Draft
from ruledsl.api.knowledge import KnowledgeBase
from ruledsl.api.loading import empty
from ruledsl.data.options import ReadOptions
from ruledsl.diagnostics import Diagnostic
from ruledsl.display.parts import Part, Styled
from ruledsl.display.result import Result
from ruledsl.syntax.tree import Fact

if TYPE_CHECKING:
    from ruledsl.belief.results.beliefs import Beliefs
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
    content: Sequence[Part]

    def parts(self) -> Iterable[Part]:
        return self.content


@frozen(eq=False, slots=False)
class Snapshot:
    """All that `:undo` restores."""

    kb: KnowledgeBase
    world: Distribution | None = None
    """The distribution over states, or None until something is done or seen."""
    steps: int = 0
    log: tuple[dict[str, Any], ...] = ()
    """The sampled steps, as lines of a trace."""
    episode: int = 0

    @cached_property
    def beliefs(self) -> Beliefs:
        return self.kb.infer(state=self.world)

    @cached_property
    def present(self) -> Distribution:
        return self.world or self.kb.start()

    def edited(self, kb: KnowledgeBase, facts: Sequence[Fact] = ()) -> Snapshot:
        """The same step under an edited base, with `facts` holding now."""
        world = self.world and self.world.under(kb.program, facts)
        return evolve(self, kb=kb, world=world, episode=self.episode + bool(facts))

    def restarted(self) -> Snapshot:
        return Snapshot(self.kb, log=self.log, episode=self.episode + 1)


@define(eq=False)
class Session:
    console: Console
    state: Snapshot = field(factory=lambda: Snapshot(empty()))
    seed: int = 0
    past: list[tuple[str, Snapshot]] = field(factory=list)
    """Each input that changed the state, and the state before it."""
    on_disk: dict[str, str] = field(factory=dict)
    """The text of each file when it was last read or written, by its real path."""
    unfinished: str | None = None
    """The editor's last text, if it had faults and is in no file."""
    scratch: dict[str, str] | None = None
    """In a test, what was saved, by its real path. It takes the place of the disk's files."""
    saves: int = 0
    over: bool = False

    @property
    def kb(self) -> KnowledgeBase:
        return self.state.kb

    @property
    def draft(self) -> Draft:
        return self.kb.draft

    def empty_kb(self) -> KnowledgeBase:
        """A base with no statements, which reads files as the session does."""
        return empty(self.kb.program.limits, self.kb.program.reading, self.scratch)

    def kb_reading(self, options: ReadOptions) -> KnowledgeBase:
        """The base, with one command's options for tables in place of the session's."""
        return self.kb.with_reading(options.over(self.kb.program.reading))

    def say(self, *parts: Part) -> None:
        self.console.show(Reply(parts))

    def note(self, text: str) -> None:
        self.say(Styled(text, "quiet"))

    @contextmanager
    def undoable(self, label: str) -> Iterator[None]:
        """A transaction: a fault or an interrupt in the block leaves the state as it was."""
        before, depth, saves = self.state, len(self.past), self.saves
        try:
            yield
        except BaseException:
            self.state = before
            raise
        if self.state is not before and (len(self.past), self.saves) == (depth, saves):
            # Copying drops the cached beliefs, which may be large. One :undo still finds them.
            copied = [(text, evolve(state)) for text, state in self.past[-1:]]
            self.past = [*self.past[1 - UNDO_DEPTH : -1], *copied, (label, before)]

    def saved_text(self) -> str:
        texts = (self.on_disk[os.path.realpath(file)] for file in self.draft.files)
        return "".join(text.removesuffix("\n") + "\n" for text in texts if text)
