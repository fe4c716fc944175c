"""Which variables Bayes' rule answers, and how ML updating then answers the others.

The `required` variables are those that combine causes or evidence, and all that leads to one or to
backward evidence. They are sampled if need be. Any other whose uncertain parents are answered, and
that has no open row, is answered exactly or left to ML updating.
"""

from __future__ import annotations

from functools import cached_property
from itertools import count

import numpy as np
from attrs import evolve

from ruledsl.arrays.graphs import connected_components, count_down, descendants, treewidth_bounds
from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, joined, sums
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.construction.builder import DEEP, NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.construction.cpt import POINT, Families
from ruledsl.belief.bayes.construction.roles import assign_roles
from ruledsl.belief.bayes.construction.stated import is_whole
from ruledsl.belief.bayes.exact.credal import centre, posterior_bounds
from ruledsl.belief.bayes.exact.elimination import TooWide
from ruledsl.belief.bayes.exact.marginals import MANY_LINKS, impossible_core
from ruledsl.belief.bayes.exact.nodes import NODE_COST
from ruledsl.belief.bayes.exact.parts import Parts, split
from ruledsl.belief.bayes.sampling.estimates import sample
from ruledsl.belief.bayes.sampling.importance import OpenRowSampled
from ruledsl.belief.ground.net import LIKELIEST, DependencyGraph
from ruledsl.belief.ml.monotone import propagate
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.belief.ml.schedule import Schedule
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.screening import has_uncovered_row, surely_two_valued
from ruledsl.belief.solution import BY_BAYES, BY_ML, BY_SAMPLING, Answers
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError

_GROUPS = 8


class CasePosteriors:
    """The passes of Bayes' rule, for the `wanted` variables of one case.

    Unless `whole`, ML updating too leaves out what they do not need. A copy of the net whose
    evidence is impossible is an error, or if `hypothetical`, gives every value the probability 0.
    With `priors`, those that evidence reaches are wanted too. With `deferring`, a copy that needs a
    search or samples, or that meets the limit, is only marked as `deferred`.
    """

    def __init__(
        self,
        case: GroundCase,
        wanted: Mask,
        options: InferenceOptions,
        whole: bool = True,
        hypothetical: bool = False,
        priors: bool = False,
        deferring: bool = False,
    ) -> None:
        self.case, self.wanted, self.options = case, wanted, options
        self.method, self.hypothetical, self.priors = options.method, hypothetical, priors
        graph, roles = case.graph, assign_roles(case, backward=self.method.uses_bayes)
        self.combined = (case.way != LIKELIEST) & case.concluded & ~graph.source
        network = roles.graph(case)
        self.needed = network.ancestors(wanted | roles.observed)
        self.updated = case.concluded & ~graph.source
        if not whole:
            self.updated &= self.needed | network.ancestors(self.combined)
        self.required = self.combined | roles.observed
        if not self.method.uses_ml:
            self.required |= self.needed & (case.concluded | graph.source)
        self.state = self._ml_updating()
        self.counted = self.updated & ~self.combined
        """The variables that ML updating has settled, with `combine` lines ignored."""
        uncounted = self.counted[graph.head] & ~self.state.counted
        self.roles = roles = evolve(roles, kept=roles.kept & ~uncounted)
        if self.method.uses_bayes and self.required.any():
            self.required = roles.graph(case).ancestors(self.required)
        if case.compiled.certain:
            trusted = self.counted & self.needed & ~self._below(self.combined)
            certain = case.certain_codes(self.state.lower[:, 0], trusted, least=1)
            np.maximum(roles.code, certain, out=roles.code)

        self.builder = NetworkBuilder(case, roles)
        self.lower, self.upper = np.zeros((2, len(self.builder.possible)))
        self.origin = np.full(len(case), BY_ML, np.int8)
        self.impossible, self.deferred = np.zeros((2, case.copies), np.bool_)
        self._deferring = deferring
        self.notes: list[Diagnostic] = []
        self._waiting: Ids = np.empty(0, np.intp)

    def _ml_updating(self) -> Propagation:
        """ML updating with `combine` lines ignored, for the `likeliest` variables."""
        case, nodes = self.case, self.updated
        if self.combined.any():
            nodes = nodes & case.graph.ancestors(nodes & ~self.combined)
        state = Propagation(case.compiled, case.stated[:, None].copy(), self.options.independent)
        self._propagate(state, nodes)
        return state

    def _propagate(self, state: Propagation, nodes: Mask) -> None:
        if self.required.any() or self.options.explained:  # it matters just which instances count
            state.run(Schedule(self.case.graph, nodes))
        else:
            propagate(state, self.case.graph, nodes)

    def _below(self, variables: Mask) -> Mask:
        """The variables that these lead to, without passing a source."""
        if not variables.any() or not self.counted.any():
            return np.zeros_like(variables)
        tails, heads = self.case.graph.links
        inner = self.updated.take(heads)
        return descendants(
            Ragged.of(tails[inner], len(variables), heads[inner]), variables.nonzero()[0]
        )

    def answers(self) -> Answers:
        builder, method = self.builder, self.method
        required = builder.with_their_facts(self.required & self.needed)
        if not method.uses_ml:
            self._refuse_cycles()
        if not method.uses_bayes:
            self._add_with_certain_parents(required)
        else:
            builder.hidden = ~(self.wanted | self.listed)
            builder.too_wide |= self._plainly_too_wide(required)
            builder.add(required & ~builder.too_wide)
        if not method.uses_ml:
            self._refuse_open_rows(required)
        hard = self._with_their_parts(builder.too_wide & required)
        builder.built &= ~hard
        self._grow()
        if method.samples:
            self._sample(builder.built | hard)
        else:
            while not self._solve(required, hard) or self._rule_out():
                pass
            self._sample(hard)
        self._note(required)
        return self._settled()

    def _add_with_certain_parents(self, variables: Mask) -> None:
        builder = self.builder
        for level in builder.schedule(variables).levels:
            families = Families(self.case, joined(level), builder.kept, builder.code)
            if len(parents := families.parents.items):
                child = families.variables.item(families.parents.owners[0])
                raise RuleError(faults.uncertain_parent(self.case, child, parents.item(0)))
            builder.add_variables(families.variables)

    @cached_property
    def _links(self) -> tuple[Ids, Ids]:
        """The edges from uncertain variables, or observed causes, to those whose rows read them."""
        tails, heads = self.roles.graph(self.case).links
        code, observed = self.roles.code, self.roles.observed
        free = (code == UNCERTAIN) | self.roles.needs_cause
        linking = free[tails] & ((code == UNCERTAIN) | observed)[heads] & self.needed[heads]
        return tails[linking], heads[linking]

    def _parts(self, variables: Mask) -> Ids:
        """A label that those of the variables share that bear on each other."""
        tails, heads = self._links
        inner = variables[heads]
        stated = (variables & (self.builder.roots | self.builder.fitted)).nonzero()[0]
        first, labels = group([self.case.fact[stated]])
        edges = joined([tails[inner], stated]), joined([heads[inner], stated[first[labels]]])
        return connected_components(len(variables), *edges)

    @cached_property
    def _required_parts(self) -> Ids:
        return self._parts(self.builder.with_their_facts(self.required & self.needed))

    @cached_property
    def parts(self) -> Ids:
        """`_parts` of all the variables that the answers need."""
        return self._parts(self.builder.with_their_facts(self.needed))

    def _with_their_parts(self, variables: Mask) -> Mask:
        if not variables.any():
            return variables
        marked = np.zeros(len(variables), np.bool_)
        marked[self._required_parts[variables]] = True
        return marked[self._required_parts]

    def _plainly_too_wide(self, required: Mask) -> Mask:
        """The parts too large or too tangled for it to be worth building them."""
        builder, limit = self.builder, self.builder.nodes.limit
        if not required.any() or len(self._links[1]) < MANY_LINKS:
            return np.zeros_like(required)
        part, (tails, heads) = self._required_parts, self._links
        tails, heads = tails[required[heads]], heads[required[heads]]
        links = np.bincount(part[heads], minlength=len(part))
        cells = float(NODE_COST) * np.maximum(
            links, np.bincount(part[required], minlength=len(part))
        )
        # Variables may be solved in a few groups, but each with all of the evidence.
        unsure = self.wanted & required & ((links >= MANY_LINKS) & (cells <= limit))[part]
        if unsure.any():
            together = builder.observed.copy()
            together[unsure.nonzero()[0][::-_GROUPS]] = True
            inner = self.roles.graph(self.case).ancestors(together)[heads]
            width = treewidth_bounds(tails[inner], heads[inner], part)
            cells = np.maximum(cells, np.exp2(width.clip(max=60)))
        builder.cells_needed = int(cells.max()) * bool(cells.max() > limit)
        too_wide: Mask = cells[part] > limit
        return too_wide

    def _grow(self) -> None:
        """Adds each further variable whose uncertain parents are built, if it has no open row."""
        case, builder, graph = self.case, self.builder, self.case.graph
        uncertain = builder.code == UNCERTAIN
        further = self.needed & self.counted & uncertain & ~self.required
        if not self.method.uses_bayes or not further.any():
            return
        settled = self.required & self.counted
        if settled.any() and (graph.heads(graph.live & ~builder.kept) & settled).any():
            further &= ~self._without_sources.cyclic
        two_valued = uncertain & ~self.required & surely_two_valued(case.compiled, graph)
        further &= ~has_uncovered_row(graph, case.conditions.items, graph.live, two_valued, further)
        instances = case.compiled.concluding.gather(further.nonzero()[0])[1]
        instances = instances[graph.live[instances]]
        owners, read = Ragged(case.conditions.starts, graph.read).gather(instances)
        tails, heads = read[uncertain[read]], graph.head[instances[owners[uncertain[read]]]]
        useful = np.full(len(case), self.method.samples)
        useful[tails], useful[heads] = True, True
        builder.add_roots(useful & ~self._with_their_parts(builder.too_wide & self.required))
        unbuilt = ~builder.built[tails]
        self._children = Ragged.of(tails[unbuilt], len(case), heads[unbuilt])
        self._unbuilt = np.bincount(heads[unbuilt], minlength=len(case))
        self._add_closed((further & useful & (self._unbuilt == 0)).nonzero()[0])

    def _add_closed(self, ready: Ids) -> None:
        builder = self.builder
        for depth in count(1):
            if not len(ready):
                return
            if depth % DEEP == 0:
                ready = self._add_deep(ready)
            builder.add_variables(ready, closed_only=True)
            built = builder.built[ready]
            self._waiting = joined([self._waiting, ready[~built & ~builder.too_wide[ready]]])
            ready = count_down(self._unbuilt, self._children.gather(ready[built])[1])

    def _add_deep(self, ready: Ids) -> Ids:
        """Adds runs of levels while they can be taken at once. Returns the next level."""
        while True:
            unbuilt, levels = self._unbuilt.copy(), [ready]
            while len(levels) <= DEEP and len(levels[-1]):
                levels.append(count_down(unbuilt, self._children.gather(levels[-1])[1]))
            if not self.builder.add_deep(levels[:-1]):
                return ready
            self._unbuilt, ready = unbuilt, levels[-1]

    def _rule_out(self) -> bool:
        """Whether values that the evidence rules out have closed the rows of further variables."""
        builder = self.builder
        if not len(self._waiting):
            return False
        solved = (builder.built & (self.origin != BY_ML)).nonzero()[0]
        owners, values = self.case.values(solved)
        ruled_out = builder.possible[values] & (self.upper[values] <= 0)
        ruled_out &= (sums(owners, self.upper[values]) > 0)[owners]
        if not ruled_out.any():
            return False
        builder.possible[values[ruled_out]], before = False, builder.built.sum()
        waiting, self._waiting = self._waiting, self._waiting[:0]
        parents = Families(self.case, waiting, builder.kept, builder.code).parents
        orphans = waiting[parents.owners[~builder.built[parents.items]]]
        self._add_closed(np.setdiff1d(waiting, orphans))
        return bool(builder.built.sum() > before)

    def _asked(self) -> Mask:
        """The wanted variables, and the parents of those that are left to ML updating."""
        builder, graph = self.builder, self.case.graph
        asked, left = (
            self.wanted.copy(),
            self.needed & self.counted & ~builder.built & ~self.required,
        )
        if not (asked | (builder.code != UNCERTAIN)).all():
            asked[graph.read[(left[graph.head] & graph.live)[graph.readers]]] = True
        moved = self._reached | ~graph.source
        return np.asarray((asked | self.listed) & moved & (builder.code == UNCERTAIN))

    @cached_property
    def _reached(self) -> Mask:
        """The sources whose beliefs evidence may move."""
        builder, case = self.builder, self.case
        if not builder.observed.any():
            return builder.observed
        reached = builder.with_their_facts(self.roles.graph(case).ancestors(builder.observed))
        reached &= builder.roots | builder.fitted
        fitted = builder.fitted.nonzero()[0]
        reached[fitted[is_whole(case, fitted)]] = False
        return reached

    @cached_property
    def listed(self) -> Mask:
        """The priors that evidence reaches, which are listed with the conclusions."""
        return self._reached & ~self.builder.fitted & self.priors

    def _solve(self, required: Mask, hard: Mask) -> bool:
        """Solves the parts. Returns False if some were too wide, and have been cut down."""
        builder, case = self.builder, self.case
        if not builder.built.any():
            return True
        arrays, built = builder.nodes.arrays(), builder.built.nonzero()[0]
        self._variable = np.full(len(arrays.size), -1)
        self._variable[builder.node[built]] = built
        wanted = np.zeros(len(arrays.size), np.bool_)
        wanted[builder.node[self._asked() & builder.built & (self.origin == BY_ML)]] = True
        whole = True
        for parts in split(arrays, wanted, builder.evidence(arrays)):
            try:
                self._solve_parts(parts, wanted[parts.nodes[:, 0]].nonzero()[0].tolist())
            except TooWide as error:
                members = np.zeros(len(case), np.bool_)
                members[self._variable[parts.nodes][self._variable[parts.nodes] >= 0]] = True
                if (optional := members & ~required & ~builder.roots).any():
                    builder.built &= ~optional
                else:
                    builder.cells_needed = error.cells
                    hard |= self._with_their_parts(members & required)
                    builder.built &= ~(hard | members | self._below(hard) & ~required)
                whole = False
        return whole

    def _solve_parts(self, parts: Parts, wanted: list[int]) -> None:
        case, limit = self.case, self.builder.nodes.limit
        bounds = posterior_bounds(parts.batch, wanted, limit, searching=not self._deferring)
        if bounds.left.any():
            self._defer(self._variable[parts.nodes[:, bounds.left]].max(axis=0))
        for member in (~bounds.possible).nonzero()[0].tolist():
            evidence = parts.nodes[[*parts.batch.known, *parts.batch.findings], member]
            copy = self.builder.evidence_variables(evidence).item(0) // len(case.net.atoms)
            self.impossible[copy] = True
            if not self.hypothetical:
                one = centre(parts.batch.take(np.array([member])))
                core = parts.nodes[impossible_core(one, limit), member]
                variables = self.builder.evidence_variables(core)
                raise RuleError(
                    faults.impossible(case, variables, self.roles.kept, self.builder.code)
                )
        for place in wanted:
            variables = self._variable[parts.nodes[place]]
            values = case.starts[variables] + np.arange(parts.batch.size(place))[:, None]
            self.lower[values], self.upper[values] = bounds.lower[place], bounds.upper[place]
            self.origin[variables] = BY_BAYES

    def _defer(self, variables: Ids) -> None:
        self.deferred[variables // len(self.case.net.atoms)] = True

    def _sample(self, variables: Mask) -> None:
        builder, case = self.builder, self.case
        if self._deferring:
            self._defer((variables | builder.too_wide).nonzero()[0])
        if self._deferring or not variables.any():
            return
        part, asked = self._parts(variables), self._asked() & variables
        variables = variables & np.isin(part, part[asked])
        if not variables.any():
            return
        first = int(asked.argmax())
        if not self.method.uses_ml:
            raise LimitError(faults.too_wide(case, first, builder.cells_needed))
        options = self.options
        try:
            if (opened := builder.open & variables).any():
                raise OpenRowSampled(int(opened.argmax()))
            by_part = list(sample(builder, variables, part, options.samples, options.seed))
        except OpenRowSampled as error:
            opened[error.variable] = True
            rows = list(builder.open_rows(faults.one_of_each_name(case, opened)))
            if self.method.samples:
                raise RuleError(faults.open_rows(case, rows, "error")) from None
            raise LimitError(faults.too_wide(case, first, builder.cells_needed, rows)) from None
        for estimates in by_part:
            values = case.values(estimates.variables)[1]
            self.lower[values], self.upper[values] = estimates.lower, estimates.upper
            self.origin[estimates.variables] = BY_SAMPLING
            if (worth := estimates.effective.min(initial=np.inf)) < faults.FEW_SAMPLES:
                variable = estimates.variables[case.values(estimates.variables)[0]]
                note = faults.few_samples(case, variable.item(estimates.effective.argmin()), worth)
                if note.severity == "error":
                    raise LimitError(note)
                self.notes.append(note)
        self.origin[variables & case.graph.source & ~self._reached] = BY_ML

    @cached_property
    def _without_sources(self) -> DependencyGraph:
        graph = self.case.graph
        read = graph.read * ~graph.source[graph.read]
        return evolve(graph, read=read, refuted=~graph.live, all_live=True)

    def _refuse_cycles(self) -> None:
        inner = self._without_sources
        if (looped := inner.cyclic & self.needed & self.counted & (self.roles.code < 0)).any():
            members = (inner.component == inner.component[looped.argmax()]).nonzero()[0]
            raise RuleError(faults.cycle(self.case, members))

    def _refuse_open_rows(self, required: Mask) -> None:
        if (opened := self.builder.open & required).any() and not self.hypothetical:
            rows = list(self.builder.open_rows(faults.one_of_each_name(self.case, opened)))
            raise RuleError(faults.open_rows(self.case, rows, "error"))

    def _note(self, required: Mask) -> None:
        """Warns of uncertain evidence in a file, and of the open rows that leave intervals."""
        builder, case = self.builder, self.case
        fitted = builder.fitted & builder.observed
        misplaced = list(faults.uncertain_evidence(case, fitted))
        self.notes += misplaced
        # The base rate that such a warning asks for closes the variable's rows too.
        if (opened := builder.open & required & builder.built & ~(fitted & bool(misplaced))).any():
            solved = (self.origin == BY_BAYES).nonzero()[0]
            owners, values = case.values(solved)
            vague = np.zeros(len(case), np.bool_)
            vague[solved[owners[self.upper[values] - self.lower[values] > POINT]]] = True
            part = self._parts(builder.built)
            if (opened := opened & np.isin(part, part[vague])).any():
                rows = list(builder.open_rows(faults.one_of_each_name(case, opened)))
                self.notes.append(faults.open_rows(case, rows, "warning"))

    def _settled(self) -> Answers:
        """Puts the posteriors in place, and updates again what they lead to."""
        case, builder, state, graph = self.case, self.builder, self.state, self.case.graph
        certain = (
            (builder.code != UNCERTAIN) & ~graph.source & (builder.built | self.required)
        ).nonzero()[0]
        values = case.starts[certain] + builder.code[certain]
        self.lower[values] = self.upper[values] = 1
        self.origin[certain] = BY_BAYES
        answered = self.origin != BY_ML
        variables = answered.nonzero()[0]
        owners, values, propositions = case.value_propositions(variables)
        lower, upper = self.lower[values], self.upper[values]
        wide, lowers = ~case.binary[variables[owners]], state.lower[:, 0]
        changed = answered & self.required
        changed[variables[owners[np.abs(lowers[propositions] - lower) > 1e-12]]] = True
        lowers[propositions], lowers[propositions[wide] ^ 1] = lower, 1 - upper[wide]
        state.conflict[propositions >> 1] = state.contradicted[propositions >> 1] = False
        if case.compiled.thresholds:
            case.compiled.thresholds.add_up(state.lower, variables, case.compiled.first)

        again = self._below(changed) & self.counted & ~answered & self.needed & ~builder.built
        if again.any():
            state.restart(again, answered & (changed | ~graph.source), case.conditions)
            self._propagate(state, again)
        state.check((graph.source & case.concluded & ~builder.observed).nonzero()[0])
        if self.impossible.any():
            lowers.reshape(case.copies, -1, 2)[self.impossible] = 0, 1
            self.origin.reshape(case.copies, -1)[self.impossible] = BY_BAYES
        state.contradicted.reshape(case.copies, -1)[self.deferred] = False
        unlisted = self.required & ~self.needed if self.method.uses_bayes else None
        if unlisted is not None:
            state.contradicted[unlisted[case.compiled.variable]] = False
        return Answers(slice(None), state, self.origin[:, None], self.notes, self.listed)
