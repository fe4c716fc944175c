"""The action rules that a knowledge base keeps compiled. Importing this loads no NumPy."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from ruledsl.program.model import Program

if TYPE_CHECKING:
    from ruledsl.dynamics.grounding import ActionGrounder
    from ruledsl.dynamics.memo import MemoisedGrounder
    from ruledsl.dynamics.model import ActionModel
    from ruledsl.dynamics.rules import ActionRules


class ActionCache:
    """Bases that differ only in their facts share one, so that their rules are compiled once."""

    def __init__(self) -> None:
        self._rules: ActionRules | None = None
        self._idle: deque[MemoisedGrounder] = deque(maxlen=1)
        """Taking it out is atomic, so two threads never share it."""

    def __reduce__(self) -> tuple[type[ActionCache], tuple[()]]:
        """A copy for another process starts empty."""
        return ActionCache, ()

    def model(self, program: Program) -> ActionModel:
        """A new model. It steps on a copy of the rules, so that no fact leaves a symbol behind."""
        from ruledsl.dynamics.model import ActionModel
        from ruledsl.dynamics.rules import ActionRules
        from ruledsl.dynamics.symbols import Symbols

        rules = self._rules
        if not rules or not rules.fits(program):
            self._rules = rules = ActionRules(Symbols(program))
        return ActionModel(program, rules=rules)

    @contextmanager
    def borrowed(self, program: Program) -> Iterator[ActionGrounder]:
        """A grounder with the circuits of earlier calls. Nothing may keep it after the block.

        Its symbols are numbered in the order of those calls, so it is not for seeded sampling.
        """
        grounder = None
        with suppress(IndexError):
            grounder = self._idle.pop()
        if grounder and grounder.model.fits(program):
            grounder.set_facts(program)
        else:
            from ruledsl.dynamics.memo import MemoisedGrounder

            grounder = MemoisedGrounder(self.model(program))
        yield grounder
        if grounder.small:
            self._idle.append(grounder)
