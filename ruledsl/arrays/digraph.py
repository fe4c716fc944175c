"""Breadth-first search and strongly connected components, in plain Python.

These serve graphs of names and other small ones. `graphs` has the versions for large arrays.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def distances(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> dict[T, int]:
    """The vertices reachable from `starts`, those included, with the fewest edges to each."""
    distance = dict.fromkeys(starts, 0)
    queue = list(distance)
    for vertex in queue:
        for successor in successors(vertex):
            if successor not in distance:
                distance[successor] = distance[vertex] + 1
                queue.append(successor)
    return distance


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> set[T]:
    """The vertices reachable from `starts`, those included."""
    return set(distances(starts, successors))


def strong_components(successors: Mapping[T, Iterable[T]]) -> list[list[T]]:
    """Gabow's path-based algorithm. Each component comes after those that it leads to."""
    components: list[list[T]] = []
    place: dict[T, int] = {}  # on the stack, or -1 once in a component
    stack: list[T] = []
    roots: list[int] = []
    path = [(-1, iter(successors))]
    while path:
        current, following = path[-1]
        for vertex in following:
            if vertex not in place:
                place[vertex] = len(stack)
                roots.append(len(stack))
                stack.append(vertex)
                path.append((place[vertex], iter(successors.get(vertex, ()))))
                break
            while place[vertex] >= 0 and place[vertex] < roots[-1]:
                roots.pop()
        else:
            path.pop()
            if roots and roots[-1] == current:
                components.append(stack[roots.pop() :])
                del stack[current:]
                place.update(dict.fromkeys(components[-1], -1))
    return components
