"""Solves one PPDDL goal problem with Storm's explicit engine, sound to 1e-9, and prints JSON.

    python plan_storm.py DOMAIN.pddl PROBLEM.pddl

The problem is grounded to PRISM here: typed STRIPS, equality, `forall` conditions, `when` and
`probabilistic`. Every action is one step, and only those that apply can be taken.
"""

import itertools
import json
import re
import sys
import tempfile
from fractions import Fraction

import stormpy


def read(path):
    """The sections of a PDDL file, as nested lists."""
    stack = [[]]
    with open(path) as file:
        tokens = re.findall(r"[()]|[^\s()]+", re.sub(r";.*", "", file.read().lower()))
    for token in tokens:
        if token == "(":
            stack.append([])
        else:
            item = stack.pop() if token == ")" else token
            stack[-1].append(item)
    return stack[0][0][2:]


def typed(items):
    pairs, names, items = [], [], iter(items)
    for item in items:
        if item == "-":
            kind = next(items)
            pairs, names = pairs + [(name, kind) for name in names], []
        else:
            names.append(item)
    return pairs + [(name, "object") for name in names]


def ground(domain, problem):
    """(true atoms, goal, actions). A condition is a list of (atom, truth), or None for false.
    An action is (condition, [(probability, [(condition, atom, truth)])])."""
    parts = read(domain) + read(problem)

    def section(key):
        return [x for part in parts if part[0] == key for x in part[1:]]

    parent, objects = dict(typed(section(":types"))), {}
    for name, kind in typed(section(":constants")) + typed(section(":objects")):
        while kind != "object":
            objects.setdefault(kind, []).append(name)
            kind = parent.get(kind, "object")
        objects.setdefault("object", []).append(name)
    init = {tuple(atom) for atom in section(":init")}
    schemas = [dict(zip(p[2::2], p[3::2], strict=False)) for p in parts if p[0] == ":action"]

    def changed(effect):
        if effect[0] in ("and", "not", "when", "probabilistic"):
            inner = effect[2:] if effect[0] == "when" else effect[1:]
            return {name for e in inner if isinstance(e, list) for name in changed(e)}
        return {effect[0]}

    fluent = {name for schema in schemas for name in changed(schema[":effect"])}
    unknown = fluent & {"forall", "increase", "decrease", "assign", "oneof"}
    if unknown or any(atom[0] == "probabilistic" for atom in init):
        raise NotImplementedError("this effect or :init is not translated")

    def bindings(parameters, given):
        pairs = [pair for pair in typed(parameters) if pair[0] not in given]
        for values in itertools.product(*(objects.get(kind, []) for _, kind in pairs)):
            yield given | {name: value for (name, _), value in zip(pairs, values, strict=False)}

    def seeds(parameters, pre):
        """Partial bindings from the widest static atom, so that not all pairs are tried."""
        allowed = {name: set(objects.get(kind, [])) for name, kind in typed(parameters)}
        static = [
            f
            for f in pre[1:]
            if pre[0] == "and" and f[0] not in fluent | {"=", "not", "forall", "and", "or"}
        ]
        static = [f for f in static if all(isinstance(x, str) and x in allowed for x in f[1:])]
        if not static:
            return [{}]
        f = max(static, key=len)
        fits = sorted(
            a
            for a in init
            if a[0] == f[0] and all(v in allowed[x] for x, v in zip(f[1:], a[1:], strict=False))
        )
        pairs = [(dict(zip(f[1:], a[1:], strict=False)), a) for a in fits]
        return [b for b, a in pairs if tuple(b[x] for x in f[1:]) == a[1:]]

    def condition(f, b, truth=True):
        if f[0] == "not":
            return condition(f[1], b, not truth)
        if f[0] in ("and", "forall") and truth:
            inner = (
                [(g, b) for g in f[1:]] if f[0] == "and" else [(f[2], c) for c in bindings(f[1], b)]
            )
            each = [condition(g, c) for g, c in inner]
            return None if None in each else [literal for c in each for literal in c]
        if f[0] in ("and", "forall", "or", "imply", "exists"):
            raise NotImplementedError(f"`{f[0]}` is not translated here")
        atom = tuple(b.get(x, x) for x in f)
        if f[0] in fluent:
            return [(atom, truth)]
        return [] if (atom[1] == atom[2] if f[0] == "=" else atom in init) == truth else None

    def outcomes(f, b, when):
        if f[0] == "and":
            result = [(Fraction(1), [])]
            for g in f[1:]:
                result = [(p * q, x + y) for p, x in result for q, y in outcomes(g, b, when)]
            return result
        if f[0] == "probabilistic":
            result = [
                (Fraction(p) * q, x)
                for p, g in zip(f[1::2], f[2::2], strict=False)
                for q, x in outcomes(g, b, when)
            ]
            return [o for o in [*result, (1 - sum(p for p, _ in result), [])] if o[0]]
        if f[0] == "when":
            more = condition(f[1], b)
            return [(Fraction(1), [])] if more is None else outcomes(f[2], b, when + more)
        atom = f[1] if f[0] == "not" else f
        return [(Fraction(1), [(when, tuple(b.get(x, x) for x in atom), f[0] != "not")])]

    actions = []
    for schema in schemas:
        parameters, formula = schema.get(":parameters", []), schema.get(":precondition", ["and"])
        for b in (b for seed in seeds(parameters, formula) for b in bindings(parameters, seed)):
            if (pre := condition(formula, b)) is not None:
                actions.append((pre, outcomes(schema[":effect"], b, [])))
    return {a for a in init if a[0] in fluent}, condition(section(":goal")[0], {}), actions


def prism(init, goal, actions):
    used = init | {a for a, _ in goal or []} | {a for pre, _ in actions for a, _ in pre}
    for when, atom, _ in (
        change for _, outs in actions for _, changes in outs for change in changes
    ):
        used |= {atom} | {a for a, _ in when}
    atoms = sorted(used, key=lambda a: (a[1:], a[0]))
    name = {atom: f"v{i}" for i, atom in enumerate(atoms)}

    def text(c):
        return "false" if c is None else "&".join("!" * (not t) + name[a] for a, t in c) or "true"

    def update(changes):
        parts = []
        for atom in dict.fromkeys(a for _, a, _ in changes):
            add, drop = (
                [text(w) for w, a, t in changes if a == atom and t == v] for v in (True, False)
            )
            keep = [] if "true" in drop else [name[atom] + "".join(f"&!({d})" for d in drop)]
            parts.append(
                f"({name[atom]}'={'true' if 'true' in add else '|'.join(add + keep) or 'false'})"
            )
        return "&".join(parts) or "true"

    return "\n".join(
        ["mdp", "module m"]
        + [f"{name[a]}: bool init {str(a in init).lower()};" for a in atoms]
        + [
            f"[] {text(pre)}&!({text(goal)}) -> "
            + "+".join(f"{p}:{update(c)}" for p, c in outs)
            + ";"
            for pre, outs in actions
        ]
        + ["endmodule", f'label "goal" = {text(goal)};', 'rewards "steps" true: 1; endrewards', ""]
    )


def solve(domain, problem):
    with tempfile.NamedTemporaryFile("w", suffix=".prism") as file:
        file.write(prism(*ground(domain, problem)))
        file.flush()
        program = stormpy.parse_prism_program(file.name)
    queries = stormpy.parse_properties('Pmax=? [F "goal"]; Rmin=? [F "goal"]', program)
    env = stormpy.Environment()
    env.solver().force_soundness = True
    env.solver().min_max().precision = stormpy.Rational("1/1000000000")
    model = stormpy.build_model(program, queries)

    def check(query):
        result = stormpy.model_checking(model, query, only_initial_states=True, environment=env)
        return float(result[model.initial_states[0]])

    chance = check(queries[0])
    steps = check(queries[1]) if chance == 1 else None
    return {"probability": chance, "steps": steps, "states": model.nr_states}


if __name__ == "__main__":
    print(json.dumps(solve(*sys.argv[1:])))
