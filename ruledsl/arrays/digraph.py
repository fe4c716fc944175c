"""Strongly connected components of a graph of names."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def strong_components(successors: Mapping[T, Iterable[T]]) -> list[list[T]]:
    """Each component comes after those that it leads to (Gabow's method, without recursion)."""
    components: list[list[T]] = []
    place: dict[T, int] = {}  # on the stack, or -1 once in a component
    stack: list[T] = []
    roots: list[int] = []
    path = [(-1, iter(successors))]
    while path:
        own, following = path[-1]
        for node in following:
            if node not in place:
                place[node] = len(stack)
                roots.append(len(stack))
                stack.append(node)
                path.append((place[node], iter(successors.get(node, ()))))
                break
            while place[node] >= 0 and place[node] < roots[-1]:
                roots.pop()
        else:
            path.pop()
            if roots and roots[-1] == own:
                components.append(stack[roots.pop() :])
                del stack[own:]
                place.update(dict.fromkeys(components[-1], -1))
    return components
