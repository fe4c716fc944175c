"""Plain value iteration over the brute-force interpreter's states."""

from collections import defaultdict

from ruledsl.program import queries
from tests.dynamics.reference import Reference, mixed

ACTIONS = ["a", "b(o1)", "b(o2)"]


class TooLarge(Exception):
    pass


class World:
    """Each of `rewards` is an amount, its actions, and conditions before and after the step."""

    def __init__(self, program, goal, rewards=(), most=60):
        self.program, self.reference = program, Reference(program)
        self.first, self.choices, self.goals = self.reference.first(), {}, set()
        states = list(self.first)
        for state in states:
            self.choices[state] = {}
            if self.holds(state, goal):
                self.goals.add(state)
                continue
            for text in ACTIONS:
                following = self.reference.do({state: 1}, queries.action(program, text))
                following = mixed((self.forgetting(s), p) for s, p in following.items() if p > 0)
                paid = sum(
                    amount * p
                    for amount, actions, before, after in rewards
                    for s, p in following.items()
                    if text in actions and self.holds(state, before) and self.holds(s, after)
                )
                self.choices[state][text] = paid, following
                states += (one for one in following if one not in states)
            if len(states) > most:
                raise TooLarge

    def forgetting(self, state):
        lags = [getattr(c, "lag", 0) for rule in self.program.action_rules for c in rule.conditions]
        return state[0], state[1][: max([0, *lags]) + 1]

    def holds(self, state, text):
        return not text or bool(self.reference.where({state: 1}, queries.query(self.program, text)))

    def iterate(self, worth, start=None, sweeps=None):
        values = defaultdict(float, start or {})
        for _ in range(sweeps or 100_000):
            new = {
                state: max(found)
                for state, choices in self.choices.items()
                if (found := list(worth(state, choices.values(), values)))
            }
            moved = max((abs(new[state] - values[state]) for state in new), default=0)
            values.update(new)
            if moved < 1e-13:
                break
        return values

    def mean(self, values, states=None):
        return sum(p * values[state] for state, p in (states or self.first).items())

    def probabilities(self, horizon=None):
        def worth(_, choices, values):
            return (self.mean(values, following) for _, following in choices)

        return self.iterate(worth, dict.fromkeys(self.goals, 1), horizon)

    def steps(self):
        chances = self.probabilities()

        def worth(state, choices, values):
            return (
                self.mean(values, following) - 1
                for _, following in choices
                if chances[state] > 0 and self.mean(chances, following) > chances[state] - 1e-9
            )

        return -self.mean(self.iterate(worth))

    def reward(self, horizon, discount):
        def worth(_, choices, values):
            return (paid + discount * self.mean(values, following) for paid, following in choices)

        return self.mean(self.iterate(worth, sweeps=horizon))
