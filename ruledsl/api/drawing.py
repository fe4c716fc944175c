"""`graph`: a drawing, as text or as an image that Graphviz lays out."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from ruledsl.belief.options import InferenceOptions
from ruledsl.convert.errors import fault
from ruledsl.convert.picture import Kind, Picture, PictureEdge, PictureNode
from ruledsl.diagnostics import Span
from ruledsl.display.parts import number
from ruledsl.limits import Limits
from ruledsl.program.model import Program

if TYPE_CHECKING:
    from ruledsl.plan.strategy import Branch, Strategy


@frozen(repr=False)
class Drawing:
    """Prints as DOT, and shows as an image in a notebook."""

    picture: Picture
    _limits: Limits
    _origin: Span

    def to_dot(self) -> str:
        return self.picture.dot()

    def to_mermaid(self) -> str:
        return self.picture.mermaid()

    def to_svg(self) -> str:
        return self._image("svg").decode()

    def to_png(self) -> bytes:
        return self._image("png")

    def _image(self, kind: str) -> bytes:
        if len(self.picture.edges) > self._limits.arrows:
            what = f"the drawing has {len(self.picture.edges):,} arrows to lay out"
            advice = "draw part of it with --query, or write it as DOT"
            raise self._limits.refusal("arrows", what, self._origin, advice)
        hint = "install Graphviz (graphviz.org), or use --format dot or mermaid"
        try:
            done = subprocess.run(
                ["dot", f"-T{kind}"], input=self.to_dot().encode(), capture_output=True
            )
        except OSError:
            message = f"{kind.upper()} needs Graphviz, whose program `dot` was not found"
            raise fault("graphviz", message, self._origin, hint) from None
        if done.returncode:
            message = f"Graphviz failed: {done.stderr.decode(errors='replace').strip()[:200]}"
            raise fault("graphviz", message, self._origin, "use --format dot or mermaid")
        return done.stdout

    def __str__(self) -> str:
        return self.to_dot()

    def __repr__(self) -> str:
        return f"<Drawing: {len(self.picture.nodes)} nodes, {len(self.picture.edges)} arrows>"

    def _repr_svg_(self) -> str | None:
        small = len(self.picture.edges) <= self._limits.arrows
        return self.to_svg() if small and shutil.which("dot") else None


def draw(
    program: Program,
    origin: Span,
    do: str | None,
    queries: Sequence[str],
    rules: bool | None,
    options: InferenceOptions,
) -> Drawing:
    if do is not None:
        from ruledsl.convert.dbn import TwoSliceModel, draw_dbn

        return Drawing(draw_dbn(TwoSliceModel(program, do)), program.limits, origin)
    from ruledsl.convert.rule_graph import draw_net

    picture = draw_net(program, queries, rules, options)
    return Drawing(picture, program.limits, origin)


def draw_policy(strategy: Strategy) -> Drawing:
    """The situations that a policy may come to, breadth first, each with its action."""
    from ruledsl.plan.report import ENDINGS, event
    from ruledsl.plan.strategy import HOPELESS, OVER, REACHED

    program, names = strategy.task.space.model.program, strategy.task.space.actions
    limits, origin = program.limits, Span.at(program.statements[0].span.path)
    kinds: dict[int, Kind] = {REACHED: "source", OVER: "conflict", HOPELESS: "conflict"}
    picture = Picture({None: PictureNode(("start",), "quiet")})
    pending: list[tuple[Hashable, Branch]] = [(None, start) for start in strategy.starts]
    for source, branch in pending:
        action = strategy.action(branch.situation)
        key = branch.situation if action >= 0 else action
        label = f"{number(branch.probability)}: {event(strategy, branch)}"
        sure = source is None and len(strategy.starts) == 1
        picture.edges.append(PictureEdge(source, key, "" if sure else label))
        if action < 0:
            picture.nodes[key] = PictureNode((ENDINGS[action],), kinds.get(action, "quiet"))
        elif key not in picture.nodes:
            picture.nodes[key] = PictureNode((names[action],), "rule")
            pending += ((key, one) for one in strategy.branches(branch.situation, limits.arrows))
        if len(pending) > limits.arrows:
            what = f"the policy has {len(pending):,} arrows or more"
            raise limits.refusal("arrows", what, origin, "draw a short --horizon")
    return Drawing(picture, limits, origin)
