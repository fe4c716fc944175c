"""Builds a case's Bayesian network, parents first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct, expand_ranges
from ruledsl.arrays.ragged import Grouping, Ragged, joined, sums
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.belief.bayes.construction import gates
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.construction.chains import Chain, EventsOf, running_maximum, running_sum
from ruledsl.belief.bayes.construction.cpt import POINT, Cpts, Families, tabulate
from ruledsl.belief.bayes.construction.cycles import is_dense, least_fixed_point
from ruledsl.belief.bayes.construction.faults import OpenRow
from ruledsl.belief.bayes.construction.gates import Cause, Event
from ruledsl.belief.bayes.construction.roles import MOST_ROWS, Roles, contradicted, probe
from ruledsl.belief.bayes.construction.stated import Alternatives, alternatives, is_whole
from ruledsl.belief.bayes.construction.sweep import sweep, sweep_terms
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.network import NetworkBatch
from ruledsl.belief.bayes.exact.nodes import NODE_COST, NodeArrays, NodeList
from ruledsl.belief.bayes.exact.parts import evidence_nodes, split
from ruledsl.belief.combining import strengths
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, LIKELIEST
from ruledsl.belief.ml.schedule import Schedule
from ruledsl.diagnostics import RuleError
from ruledsl.syntax.tree import TOLERANCE

_FEW_ROWS = {LIKELIEST: 256, CAUSES: 8, EVIDENCE: 1024}  # a table this short beats a chain
_FEW_PARENTS = {LIKELIEST: 7, CAUSES: 1, EVIDENCE: 2}
_MANY_VARIABLES = (
    2000  # tables are made in bulk and chains are not, so these get tables if they can
)
_WRITTEN_OUT = 4  # with a rule for this many rows, the file is as long as the table
_FEW_STATES, _MOST_STATES = 10, 1500  # of a running maximum; with few, it beats a sweep
_SHORT_CYCLE = 20
DEEP = 64  # levels that are tried at once, since each alone costs as much as many variables do
_AT_ONCE = 2_000_000


class NetworkBuilder:
    """Arrays by variable, but for `possible`, which is by value.

    With `folding`, a variable with one possible value gets a `code`, and its children's tables are
    made for that value. Without `chains`, every variable is one table, however long.
    """

    signed = True
    """Whether tables may have negative entries."""

    def __init__(
        self, case: GroundCase, roles: Roles, folding: bool = True, chains: bool = True
    ) -> None:
        self.case, self.kept, self.folding, self.chains = case, roles.kept, folding, chains
        self.code, self.observed = roles.code.copy(), roles.observed.copy()
        self.needs_cause = roles.needs_cause
        self.nodes = NodeList(case.net.program.limits.cells)
        self.node = np.full(len(case), -1)
        self.built = np.zeros(len(case), np.bool_)
        self.hidden = np.zeros(len(case), np.bool_)
        """The variables whose posteriors nobody will ask for, so that they may be summed out."""
        self.too_wide = np.zeros(len(case), np.bool_)
        self.cells_needed = 0
        """The entries at which the limit was passed."""
        self.possible = np.ones(case.size.sum(), np.bool_)
        self.open = np.zeros(len(case), np.bool_)
        self._examples: list[tuple[Families, Ids, Ids, Mask]] = []
        self._evidence = [(EMPTY, EMPTY)]
        uncertain = case.graph.source & (self.code == UNCERTAIN)
        self.roots: Mask = uncertain & ~self.observed
        self.fitted: Mask = uncertain & np.isin(case.fact, case.fact[uncertain & self.observed])
        """The variables of the uncertain facts that are evidence."""

    def schedule(self, variables: Mask) -> Schedule:
        graph = self.case.graph
        ordering = ((self.code == UNCERTAIN) | self.needs_cause)[graph.read] & self.kept[
            graph.readers
        ]
        links = evolve(graph, read=graph.read * ordering, refuted=~self.kept, all_live=True)
        return Schedule(links, variables & ~self.roots & ((self.code == UNCERTAIN) | self.observed))

    def with_their_facts(self, variables: Mask) -> Mask:
        """These variables, and the others that their uncertain facts speak of."""
        uncertain, facts = self.roots | self.fitted, self.case.fact
        return variables | uncertain & np.isin(facts, facts[variables & uncertain])

    def add(self, variables: Mask) -> None:
        """Adds variables with all their ancestors. Those past the limit are marked `too_wide`."""
        if not variables.any():
            return
        self.add_roots(variables)
        schedule = self.schedule(variables)
        for start in range(0, len(schedule.levels), DEEP):
            levels = schedule.levels[start : start + DEEP]
            if not any(len(level.cyclic) for level in levels) and self.add_deep(
                [level.acyclic for level in levels]
            ):
                continue
            for acyclic, cyclic in levels:
                self.add_variables(self._with_parents(acyclic))
                if len(cyclic):
                    assert schedule.component is not None
                    for _, members in Grouping(schedule.component[cyclic], 0, cyclic):
                        self._add_cycle(members)
        self._add_findings((variables & self.fitted).nonzero()[0])

    def add_deep(self, levels: Sequence[Ids]) -> bool:
        """Adds many narrow levels at once, if none has anything to tell the next.

        That is so if all their tables are short and closed, and rule out no value.
        """
        case, variables = self.case, joined(levels)
        if not len(levels) == DEEP >= len(variables) / DEEP or self.fitted[variables].any():
            return False
        families = Families(case, variables, self.kept, self.code)
        parents, cells = families.parents.items, families.combinations @ case.size[variables]
        if not (self.built[parents] | np.isin(parents, variables)).all():
            return False
        if not self._is_short(families).all() or self.nodes.cells + cells > self.nodes.limit:
            return False
        if case.compiled.certain and contradicted(families, self.code).any():
            return False
        try:
            cpts = tabulate(families, self.possible)
        except RuleError:  # certain clues clash, perhaps in a row that cannot happen
            return False
        if (
            cpts.open.any()
            or len(distinct(cpts.values(case, variables))) < case.size[variables].sum()
        ):
            return False
        self.node[variables] = len(self.nodes.size) + np.arange(len(variables))
        self._add_cpts(families, cpts, closed_only=False)
        return True

    def _with_parents(self, variables: Ids) -> Ids:
        """Those without a parent that is too wide."""
        if self.cells_needed:
            parents = Families(self.case, variables, self.kept, self.code).parents
            self.too_wide[variables[parents.owners[self.too_wide[parents.items]]]] = True
        return variables[~self.too_wide[variables]]

    @contextmanager
    def _within_limit(self, variables: Ids | int) -> Iterator[None]:
        try:
            yield
        except TooWide as error:
            self.too_wide[variables], self.cells_needed = True, error.cells

    def add_roots(self, variables: Mask) -> None:
        """Adds the priors among these variables."""
        case, roots = self.case, self.with_their_facts(variables) & self.roots & ~self.built
        even = (roots & self.fitted).nonzero()[0]
        self.node[even] = self._add_tables(even, np.repeat(1 / case.size[even], case.size[even]))
        priors = (roots & ~self.fitted).nonzero()[0]
        whole = is_whole(case, priors)
        _, values, propositions = case.value_propositions(priors[whole])
        self.node[priors[whole]] = self._add_tables(priors[whole], case.stated[propositions])
        self.possible[values] = case.stated[propositions] > 0
        for fact in alternatives(case, priors[~whole]):
            with self._within_limit(np.array(fact.variables)):
                self._add_prior(fact.with_rest())
        self.built |= roots & ~self.too_wide

    def _add_tables(self, variables: Ids, tables: Floats) -> Ids:
        sizes, none = self.case.size[variables], Ragged.sized(np.zeros_like(variables), EMPTY)
        return self.nodes.extend(sizes, none, sizes, tables, tables)

    def _add_prior(self, fact: Alternatives) -> None:
        """A hidden node picks the alternative. The row is open where that allows several values."""
        choice = self.nodes.add([], fact.probabilities)
        for variable, allows in zip(fact.variables, fact.allows, strict=True):
            single = allows.sum(axis=1, keepdims=True) == 1
            self.node[variable] = self.nodes.add(
                [choice], (allows & single).astype(float), allows.astype(float)
            )
            self.possible[self.case.values(np.array([variable]))[1]] = allows.any(axis=0)
            self.open[variable] = not single.all()

    def _add_findings(self, variables: Ids) -> None:
        case = self.case
        whole = is_whole(case, variables)
        plain = variables[whole & self.built[variables]]
        stated = case.stated[case.value_propositions(plain)[2]]
        self.nodes.fit(self.node[plain], self._add_tables(plain, stated))
        self._evidence.append((self.node[plain], plain))
        for fact in alternatives(case, variables[~whole]):
            if self.built[fact.variables].all():
                with self._within_limit(np.array(fact.variables)):
                    self._add_finding(fact)

    def _add_finding(self, fact: Alternatives) -> None:
        """A child says which alternative holds. What is unassigned goes to "none of these"."""
        parents = self.node[fact.variables].tolist()
        shape = self.nodes.shape(parents, len(fact.probabilities) + 1)
        tables = [
            np.broadcast_to(gates.truth_table(map(Event, parents, allows), parents), shape)
            for allows in zip(*fact.allows, strict=True)
        ]
        lower, upper = fact.probabilities, fact.probabilities + fact.rest
        if fact.rest and (others := ~np.any(tables, axis=0)).any():
            tables.append(others)
            lower = upper = np.append(lower, fact.rest)
        self.open[fact.variables[0]] |= (upper > lower).any()
        child = self.nodes.add(parents, np.stack(tables, axis=-1, dtype=float))
        self.nodes.fit(child, self.nodes.add([], lower, upper))
        self._evidence.append((np.array([child]), np.array(fact.variables[:1])))

    def add_variables(self, variables: Ids, closed_only: bool = False) -> None:
        """Adds variables whose uncertain parents are built, or only those without an open row."""
        families = self._without_contradictions(variables)
        variables, short = families.variables, self._is_short(families)
        self._add_short(families, short, closed_only)
        long = variables[~short]
        if closed_only and len(long):
            long = long[~probe(self.case, long, self.kept, self.code, self.possible)]
        for variable in long.tolist():
            with self._within_limit(variable):
                self._add_long(variable, closed_only)
        _, values, propositions = self.case.value_propositions(variables[self.fitted[variables]])
        self.possible[values] &= self.case.stated[propositions ^ 1] < 1 - TOLERANCE

    def _is_short(self, families: Families) -> Mask:
        """Whether each variable is better off with one table than with a chain."""
        variables, rows = families.variables, families.combinations
        ways, short = self.case.way[variables], np.full(len(variables), not self.chains)
        for way, few in _FEW_ROWS.items():
            few = max(few, 1024) if len(variables) > _MANY_VARIABLES else few
            short |= (ways == way) & ((rows <= few) | (families.parents.sizes <= _FEW_PARENTS[way]))
        short |= (ways == LIKELIEST) & (rows <= _WRITTEN_OUT * families.counts)
        return short

    def _without_contradictions(self, variables: Ids) -> Families:
        """A fact that certain rules and facts contradict is no evidence."""
        families = Families(self.case, variables, self.kept, self.code)
        if self.case.compiled.certain and self.observed[variables].any():
            denied = contradicted(families, self.code)
            self.observed[variables[denied]] = False
            if denied.any():
                return Families(self.case, variables[~denied], self.kept, self.code)
        return families

    def _add_short(self, families: Families, chosen: Mask, closed_only: bool) -> None:
        case, variables = self.case, families.variables[chosen]
        rows, sizes = families.combinations[chosen], case.size[variables]
        work = rows * sizes
        if case.compiled.corrections:
            work += rows * case.compiled.concluding.sizes[variables]
        fitting = work <= self.nodes.limit
        if not fitting.all():
            self.too_wide[variables[~fitting]], self.cells_needed = True, int(work.max())
        pieces = (work[fitting].cumsum() // _AT_ONCE).astype(np.intp)
        for _, places in Grouping(pieces, 0, fitting.nonzero()[0]):
            with self._within_limit(variables[places]):
                self.nodes.reserve(float(rows[places] @ sizes[places]))
                whole = len(places) == len(families.variables)
                piece = (
                    families if whole else Families(case, variables[places], self.kept, self.code)
                )
                self._add_cpts(piece, tabulate(piece, self.possible), closed_only)

    def _add_cpts(self, families: Families, cpts: Cpts, closed_only: bool) -> None:
        """An observed variable's table keeps only its value's likelihood, and the rest as one."""
        case, variables, (row, code, lower, upper, _) = self.case, families.variables, cpts.rows
        family, opened = cpts.family[row], cpts.open
        seen = (self.code[variables] != UNCERTAIN)[family]
        entries: Ids | slice = slice(None)
        if seen.any():
            matches = (code == self.code[variables][family]).nonzero()[0]
            opened[row[matches]] &= (upper - lower)[matches] > POINT
            entries = np.sort(np.concatenate(((~seen).nonzero()[0], matches, matches)))
            second = entries.searchsorted(matches) + 1
            lower, upper = lower[entries], upper[entries]
            lower[second], upper[second] = 1 - upper[second], 1 - lower[second]
        is_open = np.bincount(cpts.family[opened], minlength=len(variables)) > 0
        added = ~is_open if closed_only else np.ones(len(variables), np.bool_)
        if is_open.any() and not closed_only:
            self.open[variables[is_open]] = True
            self._examples.append((families, cpts.family, opened.nonzero()[0], cpts.covered))

        known = self.code[variables[added]] != UNCERTAIN
        sizes = np.where(known, 2, case.size[variables[added]])
        parents = self.node[families.parents.items[added[families.parents.owners]]]
        entered = added[family[entries]]
        self.node[variables[added]] = nodes = self.nodes.extend(
            sizes,
            Ragged.sized(families.parents.sizes[added], parents),
            sizes * families.combinations[added].astype(np.intp),
            lower[entered],
            upper[entered],
        )
        self.nodes.observe(nodes[known], 0)
        self._evidence.append((nodes[known], variables[added][known]))
        self.built[variables[added]] = True
        uncertain = variables[added][~known]
        reached = cpts.values(case, variables, added[family] & ~seen)
        self.possible[case.values(uncertain)[1]], self.possible[reached] = False, True
        self._fold(uncertain)

    def _fold(self, variables: Ids) -> None:
        """Gives a code to those with one possible value, unless a fact has yet to be fitted."""
        case, variables = self.case, variables[~self.fitted[variables]]
        if self.folding:
            owners, values = case.values(variables)
            possible = self.possible[values]
            only = possible & (sums(owners, possible, len(variables)) == 1)[owners]
            certain = variables[owners[only]]
            self.code[certain] = values[only] - case.starts[certain]

    def _events(self, families: Families) -> dict[int, list[tuple[int, Event]]]:
        """Each instance's uncertain conditions, with the variables that they read."""
        case, read = self.case, families.parents.items[families.links]
        owners, codes = expand_ranges(np.zeros(len(read), np.intp), case.size[read])
        truths = Ragged.sized(case.size[read], case.holds(families.tests[owners], codes))
        events: dict[int, list[tuple[int, Event]]] = {i: [] for i in families.instances.tolist()}
        readers = families.instances[families.readers].tolist()
        for place, (instance, parent) in enumerate(zip(readers, read.tolist(), strict=True)):
            events[instance].append((parent, Event(self.node.item(parent), truths[place])))
        return events

    def _causes(self, families: Families, cycle: frozenset[int]) -> dict[int, list[Cause]]:
        compiled = self.case.compiled
        causes: dict[int, list[Cause]] = {variable: [] for variable in families.variables.tolist()}
        chances = strengths(compiled, families.instances).tolist()
        for chance, (instance, tests) in zip(chances, self._events(families).items(), strict=True):
            events = [event for parent, event in tests if parent not in cycle]
            members = cycle.intersection(parent for parent, _ in tests)
            cause = Cause(chance, events, compiled.negated.item(instance), members)
            causes[compiled.head.item(instance)] += [cause] * (chance > 0)
        return causes

    def _add_long(self, variable: int, closed_only: bool) -> None:
        case, nodes = self.case, self.nodes
        families = Families(case, np.array([variable]), self.kept, self.code)
        if case.way[variable] == CAUSES:
            causes = self._causes(families, frozenset())[variable]
            if self.code[variable] != 1 or any(cause.inhibits for cause in causes):
                return self._place(variable, gates.noisy_or_node(nodes, causes))
            for cause in causes:  # an absent effect factorises, as every cause must have failed
                self._place(variable, gates.noisy_or_node(nodes, [cause]))
            return None
        events = {i: [event for _, event in tests] for i, tests in self._events(families).items()}
        if case.way[variable] == EVIDENCE:
            return self._place(variable, running_sum(case, nodes, variable, events, self.signed))
        # A chain has open rows that cannot happen, and cannot fill the others in every way.
        listable = families.combinations[0] <= MOST_ROWS
        chain = None
        try:
            chain, conditions = self._likeliest_chain(variable, events)
        except TooWide:
            if not listable:
                raise
        if chain is None or (chain.open and listable):
            return self._add_short(families, np.ones(1, np.bool_), closed_only)
        if not (closed_only and chain.open):
            self._place(variable, chain.add(nodes, conditions))
            self.open[variable] = chain.open
            self.possible[case.values(families.variables)[1]] = chain.upper.any(axis=0)
        return None

    def _likeliest_chain(self, variable: int, events: EventsOf) -> tuple[Chain, list[Event]]:
        """The chain, and the variable's conditions in the order in which it reads them.

        Running maxima read their parents in one order, which keeps a network narrow where several
        share them. But their states grow with the distinct probabilities, and a sweep's do not.
        """
        case, nodes = self.case, self.nodes
        conditions = [event for tests in events.values() for event in tests]
        with suppress(TooWide):
            return running_maximum(case, nodes, variable, events, _FEW_STATES), conditions
        if case.binary[variable] and (terms := sweep_terms(case, nodes, events)):
            strongest = sorted(events, key=case.compiled.chance.item, reverse=True)
            return sweep(nodes, terms), [event for i in strongest for event in events[i]]
        return running_maximum(case, nodes, variable, events, _MOST_STATES), conditions

    def _place(self, variable: int, node: int) -> None:
        self.node[variable], self.built[variable] = node, True
        if self.code[variable] != UNCERTAIN:
            self.nodes.observe(node, self.code.item(variable))
            self._evidence.append((np.array([node]), np.array([variable])))

    def _add_cycle(self, members: Ids) -> None:
        if len(self._with_parents(members)) < len(members):
            self.too_wide[members] = True
            return
        members = self._without_contradictions(members).variables
        with self._within_limit(members):
            families = self.cycle_families(members)
            self.nodes.reserve(NODE_COST * len(families.instances))
            causes = self._causes(families, frozenset(members.tolist()))
            if len(members) <= _SHORT_CYCLE and is_dense(causes):
                causes = self._absorbed(families, causes)
            for variable, node in least_fixed_point(self.nodes, causes).items():
                self._place(variable, node)

    def _absorbed(
        self, families: Families, causes: dict[int, list[Cause]]
    ) -> dict[int, list[Cause]]:
        """The causes, with each hidden root that only one of them reads made part of its chance."""
        graph, arrays, parents = self.case.graph, self.nodes.arrays(), families.parents.items
        readers = np.bincount(graph.read[self.kept[graph.readers]], minlength=len(self.case))
        private = self.built & self.hidden & ~self.open & ~self.fitted & (readers == 1)
        roots = [
            n for n in self.node[parents[private[parents]]].tolist() if not len(arrays.parents[n])
        ]

        def absorbed(cause: Cause) -> Cause:
            chances = (arrays.lower[node] @ truth for node, truth in cause.events if node in roots)
            events = [event for event in cause.events if event.node not in roots]
            return cause._replace(chance=cause.chance * math.prod(chances), events=events)

        return {member: list(map(absorbed, its_causes)) for member, its_causes in causes.items()}

    def cycle_families(self, members: Ids) -> Families:
        """Their families, in which each is uncertain to the others even if it is observed."""
        codes, self.code[members] = self.code[members], UNCERTAIN
        families = Families(self.case, members, self.kept, self.code)
        self.code[members] = codes
        return families

    def evidence(self, arrays: NodeArrays) -> Mask:
        """The nodes that hold the facts of variables that are built."""
        observed = evidence_nodes(arrays)
        observed[observed] = self.built[self.evidence_variables(observed.nonzero()[0])]
        return observed

    def network(self, variable: int) -> tuple[Ids, NetworkBatch]:
        """The nodes that bear on a built variable, and their network with its evidence."""
        arrays, node = self.nodes.arrays(), self.node[variable]
        shapes = split(arrays, np.arange(len(arrays.size)) == node, self.evidence(arrays))
        nodes, batch = next(parts for parts in shapes if node in parts.nodes)
        return nodes[:, 0], batch

    def evidence_variables(self, nodes: Ids) -> Ids:
        """The variable whose fact each of these nodes holds."""
        holders, variables = (joined(pair[side] for pair in self._evidence) for side in (0, 1))
        variable_at = np.full(len(self.nodes.size), -1)
        variable_at[holders] = variables
        return variable_at[nodes]

    def open_rows(self, variables: Ids) -> Iterator[OpenRow]:
        """An open row of each of these variables, with no rule that applies if there is one."""
        rows = {variable: OpenRow(variable) for variable in variables.tolist()}
        for families, family, opened, covered in self._examples:
            for place in distinct(np.isin(families.variables, variables).nonzero()[0]).tolist():
                if len(its_rows := opened[family[opened] == place]):
                    row, parents = its_rows[covered[its_rows].argmin()], families.parents[place]
                    codes = np.unravel_index(
                        row - family.searchsorted(place), self.case.size[parents]
                    )
                    values = tuple(zip(parents.tolist(), map(int, codes), strict=True))
                    variable = families.variables.item(place)
                    rows[variable] = OpenRow(variable, values, covered.item(row))
        yield from rows.values()
