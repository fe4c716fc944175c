"""A labelled directed graph, and its text in Graphviz's DOT and in Mermaid."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Hashable
from typing import Literal, NamedTuple

from attrs import Factory, define

from ruledsl.diagnostics import printable

Kind = Literal["variable", "source", "conflict", "quiet", "rule"]

LABEL_WIDTH = 48
LONGEST_LABEL = 300

_MERMAID_MARKUP = re.compile(r"[^\w ,.:=!+()\[\]'-]|(?<![^\W_])_|:(?! )|(?<=\])\(")

_COLOURS: dict[Kind, tuple[str, str]] = {
    "variable": ("#ffffff", "#333333"),
    "source": ("#d6e8fa", "#1f5fa8"),
    "conflict": ("#fde0dc", "#c0261b"),
    "quiet": ("#f6f6f6", "#999999"),
    "rule": ("#fff6d8", "#a88a2a"),
}
"""Fill and border."""


class PictureNode(NamedTuple):
    lines: tuple[str, ...]
    kind: Kind = "variable"
    group: str = ""


class PictureEdge(NamedTuple):
    start: Hashable
    end: Hashable
    label: str = ""
    dashed: bool = False


@define
class Picture:
    """Nodes have any hashable key. The text numbers them, so that no label is an identifier."""

    nodes: dict[Hashable, PictureNode] = Factory(dict)
    edges: list[PictureEdge] = Factory(list)
    title: str = ""

    def _names(self) -> dict[Hashable, str]:
        return {key: f"n{number}" for number, key in enumerate(self.nodes)}

    def _groups(self) -> dict[str, list[Hashable]]:
        groups: dict[str, list[Hashable]] = {}
        for key, node in self.nodes.items():
            groups.setdefault(node.group, []).append(key)
        return groups

    def dot(self) -> str:
        names, groups = self._names(), self._groups()
        lines = [
            f"graph [rankdir=LR, fontname=Helvetica, labelloc=t, label={_dot(self.title)}]",
            'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11]',
            'edge [fontname=Helvetica, fontsize=10, color="#555555"]',
        ]
        if len(groups) > 1:
            lines.append("graph [newrank=true, ranksep=1.5]")
        for number, (group, keys) in enumerate(groups.items()):
            nodes = [f"{names[key]} [{_dot_node(self.nodes[key])}]" for key in keys]
            if group:
                column = [f'label={_dot(group)}; color="#cccccc"; rank=same', *nodes]
                nodes = [f"subgraph cluster_{number} {{", *(f"  {line}" for line in column), "}"]
            lines += nodes
        for start, end, label, dashed in self.edges:
            attributes = [f"label={_dot(label)}"] * bool(label) + ["style=dashed"] * dashed
            arrow = f"{names[start]} -> {names[end]}"
            lines.append(f"{arrow} [{', '.join(attributes)}]" if attributes else arrow)
        return "digraph rules {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def mermaid(self) -> str:
        names = self._names()
        lines = []
        for number, (group, keys) in enumerate(self._groups().items()):
            nodes = [names[key] + _mermaid_node(self.nodes[key]) for key in keys]
            if group:
                nodes = [
                    f"subgraph g{number}[{_mermaid(group)}]",
                    *(f"  {n}" for n in nodes),
                    "end",
                ]
            lines += nodes
        for start, end, label, dashed in self.edges:
            arrow = ("-.->" if dashed else "-->") + (f"|{_mermaid(label)}|" if label else "")
            lines.append(f"{names[start]} {arrow} {names[end]}")
        for kind in dict.fromkeys(node.kind for node in self.nodes.values()):
            fill, border = _COLOURS[kind]
            lines.append(f"classDef {kind} fill:{fill},stroke:{border},color:#000000")
        return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _wrapped(lines: tuple[str, ...]) -> list[str]:
    cut = (line[:LONGEST_LABEL] + "..." * (len(line) > LONGEST_LABEL) for line in lines)
    return [
        piece
        for line in cut
        for piece in textwrap.wrap(printable(line), LABEL_WIDTH, break_on_hyphens=False)
    ]


def _dot(*lines: str) -> str:
    """Graphviz reads escapes such as \\N, and HTML entities, even within quotes."""
    entities = (re.sub(r"&(?=#?\w+;)", "&amp;", line) for line in _wrapped(lines))
    return '"' + "\\n".join(re.sub(r'["\\]', r"\\\g<0>", line) for line in entities) + '"'


def _dot_node(node: PictureNode) -> str:
    fill, border = _COLOURS[node.kind]
    shape = {
        "rule": ", shape=oval, margin=0.03, width=0.3, height=0.3",
        "source": ", peripheries=2",
    }
    return (
        f'label={_dot(*node.lines)}, fillcolor="{fill}", color="{border}"{shape.get(node.kind, "")}'
    )


def _mermaid(*lines: str) -> str:
    """Escapes markup as character codes: Mermaid reads HTML and Markdown even within quotes."""
    coded = (
        _MERMAID_MARKUP.sub(lambda match: f"#{ord(match[0])};", line) for line in _wrapped(lines)
    )
    return '"' + "<br>".join(coded) + '"'


def _mermaid_node(node: PictureNode) -> str:
    opening, closing = {"rule": ("([", "])"), "source": ("[[", "]]")}.get(node.kind, ("(", ")"))
    return f"{opening}{_mermaid(*node.lines)}{closing}:::{node.kind}"
