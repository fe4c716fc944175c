"""The firing trace: every rule whose conditions may hold, with what it concluded."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from ruledsl.arrays.ragged import Grouping
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.combining import condition_chances, doubt
from ruledsl.belief.explain.tree import ProofTree
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, NOISE
from ruledsl.display.parts import Reason
from ruledsl.syntax.tree import TOLERANCE

MAX_INSTANCES = 50  # of one rule


def fired_rules(tree: ProofTree) -> Iterator[Reason]:
    """In the order of the file, each rule over the beliefs that its instances bear on."""
    net, compiled = tree.net, tree.updated.compiled
    chances = condition_chances(net, tree.updated.lower, np.arange(len(net.head)))
    fired, certain = (chances[:, 0] > NOISE).nonzero()[0], chances[:, 0] >= 1 - TOLERANCE

    def conclusion(instance: int) -> Reason:
        binding, way = net.substitution(instance), net.way[net.head[instance]]
        literal = phrases.rule_of(net, instance).conclusion.bind(binding)
        notes = [phrases.bindings(binding), doubt(net, tree.updated.lower, instance)]
        if way != CAUSES and not (way == EVIDENCE and compiled.unconditional[instance]):
            overriders = compiled.overrides.of(instance)
            if certain[overriders].any():
                notes.append(phrases.overridden_by(net, overriders[certain[overriders]].tolist()))
        stated = tree.lookup.is_source(literal.atom)
        reason = tree.claim(literal, 1) if stated else Reason(tree.headline(literal))
        return evolve(reason, detail="; ".join(filter(None, notes)), children=())

    for number, instances in Grouping(net.rule[fired], 0, fired):
        conclusions = phrases.abridged(instances.tolist(), conclusion, "instances", MAX_INSTANCES)
        yield phrases.statement(
            net.program, net.program.belief_rules[number], {}, children=conclusions
        )
    if not len(fired):
        yield Reason("No rule fired. Explain a proposition to see what it lacks.")
