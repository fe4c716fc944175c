"""`KnowledgeBase`, and reading one from text or from a file."""

import os
from collections.abc import Iterable
from os import PathLike

from ruledsl.api.acting import Acting
from ruledsl.api.base import Texts, each
from ruledsl.api.believing import Believing
from ruledsl.api.consulting import Consulting
from ruledsl.api.exporting import Exporting
from ruledsl.api.fitting import Fitting
from ruledsl.api.linting import Linting
from ruledsl.display.parts import Explanation
from ruledsl.files.rules import NotingDisk, read_text
from ruledsl.limits import Limits
from ruledsl.program.build import build
from ruledsl.syntax import parser
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.printer import show_file
from ruledsl.syntax.tree import Statement


class KnowledgeBase(Believing, Consulting, Acting, Fitting, Exporting, Linting):
    """Rules and facts that have passed every check. It never changes: methods return new values."""

    __slots__ = ()

    def explain(
        self,
        proposition: str,
        *,
        given: Texts = (),
        do: Texts = (),
        method: str = "auto",
        independent: bool = False,
    ) -> Explanation:
        """Why a proposition is believed, or is as it is after the actions `do`; or why not."""
        base = self._assuming(given)
        if actions := each(do):
            return base.explain_step(proposition, actions)
        return base.explain_belief(proposition, method=method, independent=independent)


def parse(text: str, path: str = "<text>", *, limits: Limits | None = None) -> KnowledgeBase:
    """The knowledge base that a text holds. Files that it names are sought beside `path`."""
    document, disk = parser.parse(text, path, limits), NotingDisk()
    program = build(document.statements, disk, limits, document.diagnostics)
    return KnowledgeBase(program, text, path, named_files=tuple(disk.paths))


def load(path: str | PathLike[str], *, limits: Limits | None = None) -> KnowledgeBase:
    """The knowledge base in a `.rules` file."""
    return parse(read_text(path), os.fspath(path), limits=limits)


def from_statements(
    lines: Iterable[Statement | str],
    path: str = "<learned>",
    *,
    limits: Limits | None = None,
    warnings: Iterable[Diagnostic] = (),
) -> KnowledgeBase:
    """Learned or imported statements, read back from their text so that they have lines."""
    return parse(show_file(lines), path, limits=limits).warning(warnings)
