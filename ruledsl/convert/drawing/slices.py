"""The picture of an action's two-slice network."""

from collections.abc import Iterator

from ruledsl.convert.dbn.slices import NEXT, Moment, Slices, ordered
from ruledsl.convert.drawing.picture import Edge, Node, Picture
from ruledsl.syntax.tree import Atom

LARGEST_TABLE = 2**14
"""Entries. Past this, a variable is drawn with all that its rules read, which needs no table."""


def draw_slices(slices: Slices) -> Picture:
    parents = dict(_parents(slices))
    read = ordered(
        m for atom, own in parents.items() for m in (Moment(atom), *own) if m.lag != NEXT
    )
    picture = Picture(title=f"Action {slices.action}")
    for moment in read:
        group = f"t - {moment.lag}" if moment.lag else "t"
        picture.nodes[moment] = Node((str(moment.atom),), group=group)
    for atom in (moment.atom for moment in read if not moment.lag):
        after = Moment(atom, NEXT)
        picture.nodes[after] = Node(
            (str(after),), "variable" if atom in parents else "quiet", "t + 1"
        )
        if atom in parents:
            picture.edges += (Edge(parent, after) for parent in parents[atom])
        else:
            picture.edges.append(Edge(Moment(atom), after, dashed=True))
    return picture


def _parents(slices: Slices) -> Iterator[tuple[Atom, tuple[Moment, ...]]]:
    for group in slices.groups:
        if slices.entries(group) <= LARGEST_TABLE:
            yield from ((change.atom, change.parents) for change in slices.changes(group))
        else:
            for place, atom in enumerate(group.written):
                yield atom, (*group.read, *(Moment(a, NEXT) for a in group.written[:place]))
