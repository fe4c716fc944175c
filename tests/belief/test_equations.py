"""The paper's equations on random joint distributions. A row is one joint value."""

from itertools import product

import numpy as np
import pytest

from ruledsl.belief.audit import (
    SoftEvidence,
    average_error,
    conditional,
    contexts,
    error_bound,
    jeffrey_update,
    markov_gap,
    stated_error,
)

S, H, E, A, B = np.array(list(product([True, False], repeat=5))).T
seeds = pytest.mark.parametrize("seed", range(40))


def joint(seed):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(32, rng.choice([0.2, 1, 5]))), rng.uniform(0.01, 0.99)


def source(event, probability):
    return SoftEvidence(np.where(event, 0, 1), np.array([probability, 1 - probability]))


@seeds
def test_eq_2_a_rule_from_the_source_is_invariant(seed):
    prior, belief = joint(seed)
    posterior = jeffrey_update(prior, [source(S, belief)])
    assert posterior @ S == pytest.approx(belief)
    assert conditional(H, S, posterior) == pytest.approx(conditional(H, S, prior))


@seeds
def test_eq_3_any_rule_conditioned_on_the_source_is_invariant(seed):
    prior, belief = joint(seed)
    posterior = jeffrey_update(prior, [source(S, belief)])
    h, e = H & A, E & ~B & S
    assert conditional(h, e, posterior) == pytest.approx(conditional(h, e, prior))


@seeds
def test_eq_6_gives_the_updated_probability_of_any_rule(seed):
    prior, belief = joint(seed)
    delta, delta_bar = conditional(H & E, S, prior), conditional(H & E, ~S, prior)
    e = belief * conditional(E, S, prior) + (1 - belief) * conditional(E, ~S, prior)
    found = conditional(H, E, jeffrey_update(prior, [source(S, belief)]))
    assert found == pytest.approx(delta * belief / e + delta_bar * (1 - belief) / e)
    assert found != pytest.approx(conditional(H, E, prior), abs=1e-9)  # eq. 5


@seeds
def test_several_sources_all_hold(seed):
    prior, belief = joint(seed)
    posterior = jeffrey_update(prior, [source(S, belief), source(A, 0.2), source(B, 1)])
    assert [posterior @ S, posterior @ A, posterior @ B] == pytest.approx([belief, 0.2, 1])


def test_sources_that_the_table_rules_out():
    prior = np.where(S & ~A, 0, 1 / 24)
    assert jeffrey_update(prior, [source(S, 1), source(A, 0)]) is None
    assert jeffrey_update(prior, [source(S, 0.6), source(A, 0.5)]) is None


def test_eq_8_keeps_a_forward_rule_static_but_not_a_backward_one():
    def chance(event, probability):
        return np.where(event, probability, 1 - probability)

    prior = chance(S, 0.3) * chance(E, np.where(S, 0.9, 0.2)) * chance(H, np.where(E, 0.8, 0.1)) / 4
    posterior = jeffrey_update(prior, [source(S, 0.9)])
    assert markov_gap(H, E, [S, ~S], prior) == pytest.approx(0)
    assert conditional(H, E, posterior) == pytest.approx(0.8)
    assert conditional(E, H, posterior) > conditional(E, H, prior) + 0.1


@seeds
def test_the_error_is_eq_16_and_never_exceeds_its_bound(seed):
    prior, _ = joint(seed)
    others = [S, A & B, ~A]
    context = contexts([E, *others])
    p = conditional(H, E, prior)
    expected = 0
    for truths in product([True, False], repeat=3):
        o = np.all([other == truth for other, truth in zip(others, truths, strict=True)], axis=0)
        if (o & E).any():
            expected += max(0, p - conditional(H, E & o, prior)) * (prior @ (E & o))
    error = average_error(H, E, context, prior)
    assert error == pytest.approx(expected)
    assert error <= error_bound(H, E, prior) <= 0.25 * (prior @ E)
    assert stated_error(p, H[E], context[E], prior[E]) == pytest.approx(error)


def test_the_bound_is_attained_where_other_evidence_settles_the_conclusion():
    prior, _ = joint(0)
    h = ~A
    error = average_error(h, E, contexts([E, A]), prior)
    assert error == pytest.approx(error_bound(h, E, prior))
    assert error > 0


def test_contexts_of_more_events_than_a_word_has_bits():
    events = np.random.default_rng(0).random((200, 50)) < 0.01
    labels = contexts(events)
    same = (events[:, :, None] == events[:, None, :]).all(axis=0)
    assert ((labels[:, None] == labels) == same).all()
