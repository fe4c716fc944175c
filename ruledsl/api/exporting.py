"""Other forms of a knowledge base: `export`, `dbn` and `graph`."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING

from ruledsl.api.base import Base, Texts, each
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span

if TYPE_CHECKING:
    from ruledsl.api.drawings import Drawing
    from ruledsl.convert.dbn.report import Dbn

FORMATS = ("ppddl", "ppddl-problem", "bif", "dbn")


class Exporting(Base):
    __slots__ = ()

    def export(
        self,
        to: str,
        *,
        given: Texts = (),
        do: Texts = (),
        trees: bool = False,
        goal: str | None = None,
    ) -> str:
        """The text of a file in one of `FORMATS`.

        "bif" is the belief rules' network or, with one action to `do`, its two-slice network.
        """
        if misuse := export_misuse(to, each(do), trees, goal):
            raise RuleError(Diagnostic("usage", misuse))
        base = self._assuming(given)
        if to == "dbn":
            return "".join(base.dbn(do, trees=trees).text())
        if to == "bif":
            return base._bif(each(do))
        from ruledsl.convert.ppddl.export import Export
        from ruledsl.program.asking import query

        export = Export(base.program, self._title, self._origin)
        if to == "ppddl":
            return export.domain()
        return export.problem(None if goal is None else query(base.program, goal, "--goal"))

    def dbn(self, do: Texts = (), *, trees: bool = False) -> Dbn:
        """The two-slice network of each action in `do`, or else of every ground action."""
        from ruledsl.convert.dbn.report import Dbn

        return Dbn(self.program, each(do), trees, self._origin)

    def graph(
        self,
        *,
        given: Texts = (),
        do: str | None = None,
        query: Texts = (),
        rules: bool | None = None,
        method: str = "auto",
        independent: bool = False,
    ) -> Drawing:
        """The rule net with its beliefs or, with `do`, that action's two-slice network.

        `query` keeps only what leads to those variables. `rules` says whether to draw each rule,
        or only the links between variables; by default a small net shows its rules.
        """
        from ruledsl.api.drawings import Drawing

        program = self._assuming(given).program
        if do is not None:
            from ruledsl.convert.dbn.slices import Slices
            from ruledsl.convert.drawing.slices import draw_slices

            return Drawing(draw_slices(Slices(program, do)), program.limits, self._origin)
        from ruledsl.convert.drawing.net import draw_net

        picture = draw_net(program, each(query), rules, method, independent)
        return Drawing(picture, program.limits, self._origin)

    def _bif(self, actions: tuple[str, ...]) -> str:
        from ruledsl.belief.bayes.export import complete_network
        from ruledsl.convert.bif.writer import bif_text
        from ruledsl.convert.source import fault

        program, notes = self.program, []
        if actions:
            from ruledsl.convert.dbn.report import Tables
            from ruledsl.convert.dbn.slices import Slices

            network = Tables(Slices(program, actions[0])).network()
            notes = ["X_0 is now and X_t is next. The first slice is uniform: give it as evidence."]
            if not network.variables:
                hint = "give facts that let one of its rules apply"
                raise fault("export", f"{actions[0]} changes nothing", self._origin, hint)
        elif program.belief_rules:
            network = complete_network(program)
        else:
            hint = "for action rules, name an action with --do"
            raise fault("export", "there is no belief rule to export", self._origin, hint)
        return bif_text(network, self._title, program.limits, self._origin, notes)

    @property
    def _title(self) -> str:
        return PurePath(self.path).stem.strip("<>-") or "rules"

    @property
    def _origin(self) -> Span:
        return Span.at(self.path)


def export_misuse(to: str, do: tuple[str, ...], trees: bool, goal: str | None) -> str:
    """What is wrong with these settings, if anything."""
    if to not in FORMATS:
        return f"there is no format {to}; the formats are {', '.join(FORMATS)}"
    if do and to != "dbn" and (to, len(do)) != ("bif", 1):
        return "--do goes with --to dbn, or once with --to bif"
    if trees and to != "dbn":
        return "--trees goes with --to dbn"
    return "--goal goes with --to ppddl-problem" if goal and to != "ppddl-problem" else ""
