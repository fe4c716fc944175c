"""PPDDL's meaning, worked out directly from the text. It is slow, and shares no code with ruledsl.

Random domains need it, since plado misreads some (a negated atom of two parameters, for one).
"""

import re
from collections import defaultdict
from itertools import product


def nested(text):
    lists = [[]]
    for word in re.findall(r"[()]|[^\s()]+", re.sub(";.*", "", text)):
        if word == "(":
            lists.append([])
        else:
            item = lists.pop() if word == ")" else word
            lists[-1].append(item)
    return lists[0][0]


def sections(text, keyword):
    return [form[1:] for form in nested(text) if form[0] == keyword]


def ground(atom, binding):
    return tuple(binding.get(word, word) for word in atom)


class Simulator:
    """`objects` gives each its types. A state is the set of true atoms, as (name, *arguments)."""

    def __init__(self, domain, objects):
        self.objects = objects
        self.axioms = sections(domain, ":derived")
        self.actions = {
            name: dict(zip(fields[::2], fields[1::2], strict=True))
            for name, *fields in sections(domain, ":action")
        }

    @classmethod
    def untyped(cls, domain, problem):
        """The simulator, and the distribution of first states."""
        listed = sections(domain, ":constants") + sections(problem, ":objects")
        simulator = cls(domain, {name: () for names in listed for name in names})
        return simulator, simulator.after(["and", *sections(problem, ":init")[0]], {}, frozenset())

    def of_type(self, kind):
        return [name for name, kinds in self.objects.items() if kind in (*kinds, "object")]

    def bindings(self, listed, binding):
        kind = listed[-1] if "-" in listed else "object"
        variables = [word for word in listed if word.startswith("?")]
        for names in product(self.of_type(kind), repeat=len(variables)):
            yield binding | dict(zip(variables, names, strict=True))

    def step(self, state, action):
        fields = self.actions[action[0]]
        variables = [word for word in fields[":parameters"] if word.startswith("?")]
        binding = dict(zip(variables, action[1:], strict=True))
        return self.after(["when", fields[":precondition"], fields[":effect"]], binding, state)

    def after(self, effect, binding, state):
        found = defaultdict(float)
        for drawn, chance in self.outcomes(effect, binding, self.derived(state)).items():
            deleted = {atom for atom, added in drawn if not added}
            found[state - deleted | {atom for atom, added in drawn if added}] += chance
        return {following: chance for following, chance in found.items() if chance > 1e-13}

    def derived(self, state):
        for head, body in self.axioms:
            bindings = list(self.bindings(head[1:], {}))
            while new := {ground(head, b) for b in bindings if self.holds(body, b, state)} - state:
                state |= new
        return state

    def holds(self, form, binding, state):
        match form:
            case ["and" | "or" as word, *parts]:
                truths = (self.holds(part, binding, state) for part in parts)
            case ["exists" | "forall" as word, listed, body]:
                truths = (self.holds(body, each, state) for each in self.bindings(listed, binding))
            case ["not", part]:
                return not self.holds(part, binding, state)
            case ["imply", first, then]:
                return self.holds(["or", ["not", first], then], binding, state)
            case ["=", *terms]:
                return len(set(ground(terms, binding))) == 1
            case _:
                return ground(form, binding) in state
        return all(truths) if word in ("and", "forall") else any(truths)

    def outcomes(self, form, binding, state):
        """The chance of each set of (atom, whether it is added)."""
        found = defaultdict(float)
        match form:
            case ["and", *parts]:
                draws = [(part, binding) for part in parts]
            case ["forall", listed, body]:
                draws = [(body, each) for each in self.bindings(listed, binding)]
            case ["when", condition, body]:
                draws = [(body, binding)] if self.holds(condition, binding, state) else []
            case ["probabilistic", *parts]:
                weights = list(map(float, parts[::2]))
                found[frozenset()] = 1 - sum(weights)
                for weight, body in zip(weights, parts[1::2], strict=True):
                    for drawn, chance in self.outcomes(body, binding, state).items():
                        found[drawn] += weight * chance
                return found
            case ["not", atom]:
                return {frozenset([(ground(atom, binding), False)]): 1}
            case _:
                return {frozenset([(ground(form, binding), True)]): 1}
        found[frozenset()] = 1
        for draw in draws:
            pairs = product(found.items(), self.outcomes(*draw, state).items())
            found = defaultdict(float)
            for (one, p), (other, q) in pairs:
                found[one | other] += p * q
        return found
