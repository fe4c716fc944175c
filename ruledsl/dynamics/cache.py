"""The action rules that a knowledge base keeps compiled. Importing this loads no NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ruledsl.program.model import Program

if TYPE_CHECKING:
    from ruledsl.dynamics.rules import ActionRules


class ActionCache:
    """Bases that differ only in their facts share one, so that their rules are compiled once."""

    def __init__(self) -> None:
        self._rules: ActionRules | None = None

    def __reduce__(self) -> tuple[type[ActionCache], tuple[()]]:
        """A copy for another process starts empty."""
        return ActionCache, ()

    def rules(self, program: Program) -> ActionRules:
        """The compiled rules. A model steps on a copy, so that no fact leaves a symbol behind."""
        from ruledsl.dynamics.rules import ActionRules
        from ruledsl.dynamics.symbols import Symbols

        rules = self._rules
        if not rules or not rules.fits(program):
            self._rules = rules = ActionRules(Symbols(program))
        return rules
