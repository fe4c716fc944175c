"""The work that a knowledge base keeps between questions. Importing this loads no NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ruledsl.belief.options import InferenceOptions
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom

if TYPE_CHECKING:
    from ruledsl.belief.beliefs import Beliefs


class InferenceCache:
    """Bases that differ only in their facts share one, so that their rules are compiled once."""

    def infer(
        self, program: Program, patterns: Sequence[Atom], options: InferenceOptions
    ) -> Beliefs:
        from ruledsl.belief.answers import infer

        return infer(program, patterns, options.method.name, options.independent)
