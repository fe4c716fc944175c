"""The arguments that each action may be given when none is named."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ruledsl.dynamics.core.vocabulary import PRIVATE, Relations
from ruledsl.dynamics.ground.model import Model
from ruledsl.match.relation import Relation
from ruledsl.program.model import Signature
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Var


def pool_name(action: str, place: int) -> str:
    return f"{PRIVATE}argument {place} of {action}"


def pools(model: Model, expected: Sequence[Atom]) -> Relations:
    """The objects; but an argument that rules use as a variable's value takes its values."""
    named: dict[str, dict[int, None]] = defaultdict(dict)
    valued: dict[str, bool] = {}
    for rule in (*model.rules.all, *(ActionRule((), action, ()) for action in expected)):
        action = rule.action
        for place, term in enumerate(action.args if action else ()):
            assert action is not None
            name = pool_name(action.name, place)
            if not isinstance(term, Var):
                named[name][model.constants.id(term)] = None
                if term in model.program.defined:
                    valued[name] = False
                continue
            uses = list(_valued_by(term, rule, model))
            values = (model.constants.id(value) for use in uses for value in use.values)
            named[name].update(dict.fromkeys(values))
            valued[name] = valued.get(name, True) and any(use.closed for use in uses)
    found = {}
    for action_name, arity in model.program.actions.items():
        for name in (pool_name(action_name, place) for place in range(arity)):
            members = np.fromiter(named[name], np.int32)
            objects = members if valued.get(name) else model.objects.columns[0]
            found[name] = Relation((np.union1d(members, objects),))
    return found


def _valued_by(variable: Var, rule: ActionRule, model: Model) -> Iterator[Signature]:
    for literal in (*rule.conditions, *rule.effects):
        if isinstance(literal, Literal) and literal.value == variable:
            yield model.program.signatures[literal.atom.name]
