"""Bayes' rule for one case, or for the rows of a table: on one shared network, or a copy each."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.bayes.construction.case import GroundCase
from ruledsl.belief.bayes.posteriors import CasePosteriors
from ruledsl.belief.bayes.shared import SharedNetwork
from ruledsl.belief.cases import ONE_CASE, Observations
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.propagation import Propagation
from ruledsl.belief.ml.updating import batch_rows
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.solution import Answers, Selection


def answer_rows(
    compiled: CompiledNet,
    observations: Observations,
    selection: Selection,
    options: InferenceOptions,
) -> Iterator[Answers]:
    wanted = selection.wanted
    if observations.cases is ONE_CASE:
        yield CasePosteriors(
            GroundCase.of(compiled), wanted, options, priors=not selection.patterns
        ).answers()
        return
    rows, method = np.arange(observations.cases.count), options.method
    exact = method.uses_bayes and not method.samples
    if exact and (shared := SharedNetwork.of(compiled, observations, wanted)):
        yield from shared.answers()
        rows = joined(shared.left)
    for start in range(0, len(rows), step := 8 * batch_rows(compiled, apart=False)):
        members = rows[start : start + step]
        first, kinds = observations.alike(members)
        # The first row of each kind comes in the table's order, so that an error names the first.
        order = first.argsort()
        first, kinds = first[order], order.argsort()[kinds]
        for offset in range(0, len(first), size := batch_rows(compiled, apart=True)):
            chosen = (kinds >= offset) & (kinds < offset + size)
            answers = _as_copies(
                compiled, observations, members[first[offset : offset + size]], wanted, options
            )
            yield evolve(answers, rows=members[chosen], spread=kinds[chosen] - offset)


def _as_copies(
    compiled: CompiledNet,
    observations: Observations,
    rows: Ids,
    wanted: Mask,
    options: InferenceOptions,
) -> Answers:
    case, supposed = (
        GroundCase.of_rows(compiled, observations, rows),
        observations.cases.hypothetical,
    )
    deferring = bool(observations.known) and not supposed
    posteriors = CasePosteriors(
        case, case.tiled(wanted), options, False, supposed, False, deferring
    )
    copies = posteriors.answers()
    lower, given = observations.evidence(compiled.given, rows)
    state = Propagation(compiled, lower, options.independent, given)
    state.take_copies(copies.state)
    assert copies.network is not None
    origin = copies.network.reshape(len(rows), -1).T
    return Answers(rows, state, origin, copies.notes, deferred=posteriors.deferred)
