"""Solving the parts of a net, and saying why one cannot be solved."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from attrs import evolve, field, frozen

from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.model import Model
from ruledsl.belief.bayes.network import Codes, Flags, Floats
from ruledsl.belief.bayes.parts import Parts
from ruledsl.belief.bayes.shapes import Shapes
from ruledsl.belief.bayes.tables import Family, tabulate
from ruledsl.belief.ground.net import Net
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import NOWHERE, Diagnostic, LimitError, RuleError, Span

Variables = Sequence[int] | Ids
Locate = Callable[[int], Span]

MOST_WARNINGS = 4


@frozen
class Exact:
    """`of` has a variable's probabilities, in the order of `net.values`.

    For a table they are [row, value], and NaN in the rows where ML updating stands.
    """

    of: dict[int, Floats] = field(factory=dict)
    warnings: list[Diagnostic] = field(factory=list)


def fixed_in(net: Net, cells: Mapping[int, Codes]) -> Mask:
    """The variables that are certain in every row."""
    fixed = net.certain >= 0
    fixed[[0, *(variable for variable, codes in cells.items() if codes.min() != UNKNOWN)]] = True
    return fixed


def require_network(parts: Parts, needed: Mask, scope: Mask) -> None:
    """Raises if the needed variables hold a cycle, or a rule in scope reads an unknown root."""
    net = parts.net
    if (looped := net.cyclic & needed & parts.touching(parts.free)).any():
        raise RuleError(faults.cycle(net, int(looped.argmax())))
    gaps = list(islice(faults.unfounded(net, scope), faults.SHOWN))
    if not gaps and not parts.concluded.any():
        gaps = list(islice(faults.unmatched(net), faults.SHOWN))
    if gaps:
        raise RuleError(*gaps)


class Job:
    """Builds and solves the parts of one net. `found` gathers the answers and the warnings."""

    def __init__(
        self,
        net: Net,
        method: str,
        queried: Variables | None,
        cells: Mapping[int, Codes] | None = None,
        rows: int = 0,
        locate: Locate = lambda row: NOWHERE,
    ) -> None:
        self.net, self.method, self.cells, self.rows = net, method, cells or {}, rows
        self.locate, self.found = locate, Exact()
        self.parts = parts = Parts(net, fixed_in(net, self.cells))
        self.shapes = Shapes(parts)
        self.wanted: Mask = np.full(len(net.atoms), queried is None)
        self.wanted[np.asarray(() if queried is None else queried, np.intp)] = True
        self.scope = self.wanted if queried is None else parts.around(self.wanted)
        """The variables whose evidence must be possible."""
        self.needed = parts.touching(self.wanted & parts.free)
        """The variables whose tables the answer needs."""
        tails, heads = net.links
        hidden, seen = parts.free & ~net.source, net.source | net.inputs
        self.backward = parts.touching(tails[hidden[tails] & seen[heads]])
        self.cyclic = parts.touching(net.cyclic)
        if method == "exact":
            require_network(parts, self.needed, self.scope)

    def solve(self, chosen: Mask, warn: bool = False) -> Mask:
        """Answers the complete parts among those chosen, and marks a variable of each."""
        answered = np.zeros(len(chosen), np.bool_)
        for model in self.models(chosen, warn):
            if self.answer(model, model.complete):
                answered[model.copies[model.first]] = True
                self._warn_of_priors(model)
        return answered

    def models(self, chosen: Mask, warn: bool = False) -> Iterator[Model]:
        parts = self.parts
        chosen = chosen & parts.concluded & ~self.cyclic
        if self.method != "exact" and chosen.any():
            gapped = (
                parts.gapped & chosen & (parts.free & ~parts.uncertain | (parts.parents.sizes > 0))
            )
            gapped &= ~self.net.inputs | parts.fixed
            for variable in (gapped & self.needed).nonzero()[0][: MOST_WARNINGS * warn].tolist():
                self._name_gap(variable)
            chosen &= ~parts.touching(gapped)
        for copies in self.shapes.alike(chosen, apart=self.rows > 0):
            try:
                model = Model(self.shapes, copies, self.cells, self.rows)
            except TooWide as error:
                self._refuse(copies.ravel(), error)
                continue
            if model.gaps and self.needed[copies].any():
                self._report(model, warn)
            yield model

    def answer(self, model: Model, rows: Flags) -> bool:
        if not rows.any():
            return False
        copies, plain = model.copies, self.shapes.plain
        wanted = [
            variable
            for variable, own in copies.items()
            if (self.wanted[own] & self.parts.free[own]).any()
            and not (self.net.source[variable] and (variable in model.priorless or plain[variable]))
        ]
        chosen = rows.nonzero()[0]
        try:
            possible, found = model.posteriors(wanted, chosen)
        except TooWide as error:
            self._refuse(np.concatenate(list(copies.values())), error)
            return False
        if not possible.all() and not (self.rows and self.method == "eager"):
            row = chosen.item(possible.argmin())
            raise RuleError(model.impossibility(row, self.locate(row)))
        for variable, probabilities in found.items():
            if self.rows:
                self.found.of[variable] = np.full((self.rows, probabilities.shape[1]), np.nan)
                self.found.of[variable][chosen] = probabilities * possible[:, None]
            else:
                free = self.parts.free[copies[variable]]
                self.found.of.update(
                    zip(copies[variable][free].tolist(), probabilities[free], strict=True)
                )
        return True

    def _report(self, model: Model, warn: bool) -> None:
        if self.method == "exact":
            raise RuleError(*(self._in_row(gap, row) for row, gap in model.gaps))
        if warn and (not self.rows or (backward_rows(model) & ~model.complete).any()):
            for _, gap in model.gaps:
                self._warn(gap)

    def _in_row(self, gap: Diagnostic, row: int) -> Diagnostic:
        where = self.locate(row)
        return evolve(gap, related=((where, "this row needs it"),)) if where.path else gap

    def _name_gap(self, variable: int) -> None:
        net, parents = self.net, self.parts.parents[variable].tolist()
        possible = [np.array([v is not None for v in net.values(parent)]) for parent in parents]
        family = Family(variable, (), np.zeros((1, 0), np.intp), parents, possible)
        try:
            missing = tabulate(net, family).missing.ravel().nonzero()[0]
        except TooWide as error:
            self._refuse(np.array([variable]), error)
        else:
            if len(missing):
                self._warn(faults.missing_rows(net, family, missing))

    def _refuse(self, variables: Ids, error: TooWide) -> None:
        if self.needed[variables].any():
            variable = variables[self.parts.concluded[variables]].item(0)
            refusal = faults.too_wide(self.net, variable, error.cells)
            if self.method == "exact":
                raise LimitError(refusal)
            self._warn(refusal)

    def _warn(self, gap: Diagnostic) -> None:
        if len(self.found.warnings) < MOST_WARNINGS:
            self.found.warnings.append(faults.ignoring(gap))

    def _warn_of_priors(self, model: Model) -> None:
        behind = set(model.network.ancestry(model.evidence.known))
        hints = (
            faults.held_fixed(self.net, v) for v in model.priorless if model.place[v] in behind
        )
        room = max(MOST_WARNINGS - len(self.found.warnings), 0)
        self.found.warnings.extend(islice(filter(None, islice(hints, MOST_WARNINGS)), room))


def backward_rows(model: Model) -> Flags:
    """The rows in which a live instance leads from an unknown variable to a source."""
    net, parts, cells = model.net, model.parts, model.cells
    backward = np.zeros(model.rows, np.bool_)
    for head in (v for v in model.copies if net.source[v] or v in cells):
        own = net.concluding[head]
        for instance in own[net.live[own]].tolist():
            live = cells[head] != UNKNOWN if head in cells else np.True_
            hidden: Flags | np.bool_ = np.False_
            for proposition in net.conditions[instance].tolist():
                variable = net.cells.variable.item(proposition >> 1)
                if variable in cells:
                    values = net.value_ids(net.values(variable))[None, :]
                    holds = net.cells.hold(np.array([proposition >> 1]), values)[0] ^ bool(
                        proposition & 1
                    )
                    live = live & np.append(holds, parts.free[variable])[cells[variable]]
                    hidden = hidden | (cells[variable] == UNKNOWN)
                else:
                    hidden = hidden | ~net.source[variable]
            backward |= live & hidden
        if backward.all():
            break
    return backward
