"""Optimal values of an explicit MDP: topological policy iteration, or backward induction.

Values start from a policy that surely ends and only rise, so loops that lead nowhere are never
chosen. Each policy is evaluated to rounding error, by Gauss-Seidel sweeps or by a linear solve.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Ragged, sums
from ruledsl.arrays.tiered import TieredRunner
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.limits import Limits
from ruledsl.plan.mdp import END, GOAL, STOP, Figures, Mdp, Objective

TIE = 1e-10
"""Choices whose values differ by this share are equally good."""

_GAIN = 1e-12  # the least share by which a new choice must be better
_SETTLED = 1e-14  # the share by which a sweep may still move a value that is final
_PATIENCE = 20_000  # updates of a small component that take as long as solving it directly
_DENSE = 400  # states of a component, up to which a dense linear solve is quickest
_STEP_CELLS = 500  # what one step of backward induction counts as, besides its states

Terminals = Callable[[float], Figures]
"""The figures of the terminal states, given the steps left. Other states must have zeros."""


class UnboundedError(Exception):
    """A policy can collect rewards for ever."""


class Valuation(NamedTuple):
    policies: Ids
    """Row k has each state's choice with k + 1 steps left. The last row serves for more."""
    figures: Figures
    after: Figures
    """The figures with one step fewer left."""


class MdpSolver:
    def __init__(self, mdp: Mdp, objective: Objective, run: TieredRunner, limits: Limits) -> None:
        self._mdp, self._objective, self._run, self._limits = mdp, objective, run, limits
        self._free = np.zeros(len(mdp.source))
        self._order: Ragged | None = None

    def solve(self, terminals: Terminals) -> Valuation:
        """The best policy for the rewards, or for the goal's probability. `shorten` comes next."""
        if (horizon := self._objective.horizon) is not None:
            return self._backward_induction(terminals, horizon)
        figures = terminals(inf)
        if self._objective.rewarded:
            policy = self._most_reward(figures.reward)
        else:
            policy = np.full(len(self._mdp.first), STOP, np.int32)
            self._improve(policy, self._free, 1.0, figures.probability)
        return Valuation(policy[None], figures, figures)

    def shorten(self, best: Valuation) -> None:
        """Changes a policy for the goal into the quickest that is as likely to succeed."""
        mdp, policy, (probability, steps, _) = self._mdp, best.policies[0], best.figures
        if self._objective.rewarded or self._objective.horizon is not None:
            return
        at_source = probability[mdp.source]
        cost = np.where(
            (at_source > 0) & (mdp.expected(probability) >= at_source * (1 - TIE)), -1.0, -inf
        )
        cost[policy[policy >= 0]] = -1
        values = -steps
        self.evaluate(policy, cost, 1.0, values)
        self._improve(policy, cost, 1.0, values)
        self._break_ties(policy, cost, 1.0, values)
        steps[:] = 0 - values

    def achieved(self, policy: Ids, reward: Floats | None = None) -> Figures:
        """A stationary policy's figures from scratch, unless its `reward` is known."""
        mdp, figures = self._mdp, Figures.final(len(policy))
        self.evaluate(policy, self._free, 1.0, figures.probability)
        hopeful = np.where(figures.probability > 0, policy, np.int32(STOP))
        self.evaluate(hopeful, self._free + 1, 1.0, figures.steps)
        if reward is None and self._objective.rewarded:
            self.evaluate(policy, mdp.reward, self._objective.discount, figures.reward)
        return figures if reward is None else figures._replace(reward=reward)

    def evaluate(self, policy: Ids, reward: Floats, discount: float, values: Floats) -> None:
        """Moves `values` to the policy's. Those of the states where it stops are given."""
        chain = self._mdp.under(policy)
        order, done = self._components(chain), 0
        sweep = self._sweeper(chain, order, policy, reward, discount, values)
        while (done := sweep(done)[0]) >= 0:
            _solve_linear(chain, order[done], reward, discount, values)
            done += 1

    def _improve(self, policy: Ids, reward: Floats, discount: float, values: Floats) -> None:
        """Policy iteration, from a policy and its values. A choice that pays -inf is barred."""
        self._order = order = self._order or self._components(self._mdp)
        finite = np.isfinite(values)
        sweep = self._sweeper(self._mdp, order, policy, reward, discount, values)
        while sweep(0)[1]:
            self.evaluate(policy, reward, discount, values)
            if not np.isfinite(values[finite]).all():
                raise UnboundedError

    def _break_ties(self, policy: Ids, reward: Floats, discount: float, values: Floats) -> None:
        """Takes the first of equally good choices, except where those would go round for ever."""
        mdp, slack = self._mdp, TIE * (np.abs(values) + _scale(reward))
        good = reward + discount * mdp.expected(values) >= (values - slack)[mdp.source]
        first = mdp.earliest(good)
        first = np.where((policy >= 0) & (first >= 0), first, policy)
        if (first != policy).any():
            attained = np.where(policy >= 0, 0, values)
            self.evaluate(first, reward, discount, attained)
            np.copyto(policy, first, where=attained >= values - 10 * slack)

    def _most_reward(self, values: Floats) -> Ids:
        mdp, discount = self._mdp, self._objective.discount
        if discount < 1:
            policy = mdp.earliest(np.ones(len(mdp.source), np.bool_))
        else:
            policy = self._finite_policy(values)
        self.evaluate(policy, mdp.reward, discount, values)
        self._improve(policy, mdp.reward, discount, values)
        self._break_ties(policy, mdp.reward, discount, values)
        return policy

    def _finite_policy(self, values: Floats) -> Ids:
        """A policy that surely ends or stops being paid. States that have none get -inf."""
        mdp = self._mdp
        inner, resting = mdp.first < mdp.last, mdp.earliest(self._unpaid())
        sure = np.where(inner, resting >= 0, np.isfinite(values)).astype(float)
        policy = np.full(len(values), STOP, np.int32)
        self._improve(policy, self._free, 1.0, sure)
        endless = inner & (sure < 1 - TIE)
        if (mdp.reward[endless[mdp.source]] > 0).any():  # this raises if a loop there gains
            within = np.where(endless[mdp.source], mdp.reward, -inf)
            self._improve(np.full_like(policy, STOP), within, 1.0, np.zeros(len(values)))
        values[endless] = -inf
        return np.where(endless, np.int32(STOP), np.where(resting >= 0, resting, policy))

    def _unpaid(self) -> Mask:
        """The choices after which a policy can avoid every reward and cost: a greatest fixpoint."""
        mdp = self._mdp
        unpaid = np.abs(mdp.reward) <= _SETTLED * _scale(mdp.reward)
        mdp.reward[unpaid] = 0  # terms that cancel leave rounding errors, which loops would add up
        while unpaid.any():
            paying = np.ones(len(mdp.first))
            paying[mdp.source[unpaid]] = paying[[GOAL, END]] = 0
            if not (leaving := unpaid & (mdp.expected(paying) > 0)).any():
                break
            unpaid &= ~leaving
        return unpaid

    def _backward_induction(self, terminals: Terminals, horizon: int) -> Valuation:
        mdp, objective, limits = self._mdp, self._objective, self._limits
        figures = after = terminals(0)
        policies, last = list[Ids](), terminals(horizon)
        for left in range(1, horizon + 1):
            if (cells := left * (len(mdp.first) + _STEP_CELLS)) > limits.cells:
                what = f"a policy for {left:,} steps takes {cells:,} cells"
                raise limits.refusal("cells", what, advice="use a shorter --horizon")
            after, options = figures, mdp.backed_up(figures, objective.discount)
            if objective.rewarded:
                good = self._best(options.reward, _scale(mdp.reward))
            else:
                good = self._best(options.probability, 0) & (options.probability > 0)
                good &= self._best(np.where(good, -options.steps, -inf), 0)
            policies.append(policy := mdp.earliest(good))
            figures = terminals(left)
            steady = all(map(np.array_equal, figures, last))
            (acting,) = (policy >= 0).nonzero()
            for by_state, by_choice in zip(figures, options, strict=True):
                by_state[acting] = by_choice[policy[acting]]
            if steady and np.allclose(figures, after, rtol=_SETTLED / 10, atol=0):
                break
        return Valuation(np.array(policies), figures, after)

    def _best(self, values: Floats, scale: float) -> Mask:
        """The choices whose values tie with their state's greatest."""
        greatest = np.full(len(self._mdp.first), -inf)
        np.maximum.at(greatest, self._mdp.source, values)
        least: Floats = greatest - TIE * (np.abs(greatest) + scale)
        return values >= least.take(self._mdp.source)

    def _components(self, mdp: Mdp) -> Ragged:
        """The strongly connected components of the inner states, each after those it leads to."""
        labels, *scratch = np.zeros((5, len(mdp.first)), np.int32)
        count = self._run(2 * len(mdp.target), _gabow, mdp.graph, labels, *scratch)
        (inner,) = labels.nonzero()
        return Ragged.of(~labels[inner], count, inner.astype(np.int32))

    def _sweeper(
        self, mdp: Mdp, order: Ragged, policy: Ids, reward: Floats, discount: float, values: Floats
    ) -> Callable[[int], tuple[int, int]]:
        """`_gauss_seidel`, as a function of the component to start from."""
        settings = discount, mdp is self._mdp, _scale(reward)
        arguments = mdp.graph, (order.starts, order.items), settings, policy, reward, values
        return partial(self._run, 20 * len(mdp.target), _gauss_seidel, *arguments)


def _scale(reward: Floats) -> float:
    """The size of the rewards, against which rounding errors are judged."""
    return float(np.abs(reward).max(initial=0, where=np.isfinite(reward)))


def _solve_linear(chain: Mdp, states: Ids, reward: Floats, discount: float, values: Floats) -> None:
    """Evaluates one component of a Markov chain, given the values of those that follow."""
    size, paid = len(states), reward[chain.first[states]]
    row, edge = chain.outgoing(chain.first[states])
    column, p = Index([states]).find([chain.target[edge]]), discount * chain.probability[edge]
    leaving = column < 0
    if discount == 1 and not leaving.any():
        values[states] = inf if paid.min() >= 0 else -inf
        return
    known = paid + sums(row[leaving], p[leaving] * values[chain.target[edge[leaving]]], size)
    if not np.isfinite(known).all():
        values[states] = known[~np.isfinite(known)].min()
        return
    moving = row != column
    diagonal = 1 - discount + sums(row[moving], p[moving], size)
    row, column, p = (part[moving & ~leaving] for part in (row, column, p))
    if size <= _DENSE:
        links = sums(row * size + column, p, size * size).reshape(size, size)
        values[states] = np.linalg.solve(np.diag(diagonal) - links, known)
    else:
        from scipy.sparse import csc_array, diags_array, linalg

        # A well-connected chain suits a Krylov method, and any other has a sparse factorisation.
        matrix = diags_array(diagonal) - csc_array((p, (row, column)), (size, size))
        with np.errstate(all="ignore"):
            solution, _ = linalg.bicgstab(matrix, known, values[states], rtol=1e-15, maxiter=100)
            exact = (
                np.abs(matrix @ solution - known) <= _SETTLED * np.abs(solution).max() * diagonal
            )
        values[states] = solution if exact.all() else linalg.spsolve(matrix.tocsc(), known)


def _gabow(graph: Any, labels: Ids, stack: Ids, roots: Ids, path: Ids, cursors: Ids) -> int:
    """Path-based strong components. A label is a place on the stack from 1, then ~component."""
    first, last, edges, target, _ = graph
    count = height = rooted = depth = 0
    for start in range(len(first)):
        state = start
        while True:
            if labels[state] == 0 and first[state] < last[state]:
                stack[height] = path[depth] = state
                height += 1
                labels[state] = roots[rooted] = height
                cursors[depth] = edges[first[state]]
                rooted += 1
                depth += 1
            elif labels[state] > 0:
                while labels[state] < roots[rooted - 1]:
                    rooted -= 1
            while depth and cursors[depth - 1] == edges[last[path[depth - 1]]]:
                depth -= 1
                if labels[path[depth]] == roots[rooted - 1]:
                    rooted -= 1
                    while height >= roots[rooted]:
                        height -= 1
                        labels[stack[height]] = ~count
                    count += 1
            if not depth:
                break
            state = target[cursors[depth - 1]]
            cursors[depth - 1] += 1
    return count


def _gauss_seidel(
    graph: Any,
    parts: Any,
    settings: Any,
    policy: Ids,
    reward: Floats,
    values: Floats,
    start: int,
) -> tuple[int, int]:
    """Sweeps each component, back and forth, and switches to choices that are strictly better.

    Unless `improving`, it stops at a component that does not settle. It gives that one or -1,
    and the number of switches.
    """
    first, last, edges, target, probability = graph
    (starts, states), (discount, improving, scale) = parts, settings
    switches = 0
    for component in range(start, len(starts) - 1):
        low, high = starts[component], starts[component + 1]
        moved, quiet = True, 0
        size = high - low
        for sweep in range(100 if improving else _PATIENCE // size + min(size, 300)):
            moved, before = False, switches
            for place in range(low, high):
                state = states[place if sweep & 1 else low + high - 1 - place]
                current = values[state] if policy[state] == STOP else -inf
                best, winner = -inf, STOP
                for choice in range(first[state], last[state]):
                    if reward[choice] == -inf:
                        continue
                    total = leaving = 0.0
                    for edge in range(edges[choice], edges[choice + 1]):
                        if target[edge] != state:
                            total += probability[edge] * values[target[edge]]
                            leaving += probability[edge]
                    total, leaving = reward[choice] + discount * total, discount * leaving
                    leaving += 1 - discount
                    if leaving > 0:  # the choice is repeated for as long as the state stays
                        total /= leaving
                    elif total != 0:
                        total *= inf
                    if choice == policy[state]:
                        current = total
                    elif total > best:
                        best, winner = total, choice
                if best - current > _GAIN * min(abs(best) + scale, 1e200):
                    current, policy[state] = best, winner
                    switches += 1
                if abs(current - values[state]) > _SETTLED * min(abs(current) + scale, 1e200):
                    moved = size > 1
                values[state] = current
            quiet = quiet + 1 if switches == before else 0
            if not moved or (improving and quiet > 2):
                break
        if moved and not improving:
            return component, switches
    return -1, switches
