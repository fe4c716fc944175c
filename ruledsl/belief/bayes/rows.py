"""Bayes' rule for one case, or for the rows of a table: on one shared network, or a copy each."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from ruledsl.arrays.ragged import joined
from ruledsl.belief.bayes.case import GroundCase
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
    for start in range(0, len(rows), step := batch_rows(compiled, apart=True)):
        own = rows[start : start + step]
        case = GroundCase.of_rows(compiled, observations, own)
        hypothetical = observations.cases.hypothetical
        found = CasePosteriors(case, case.tiled(wanted), options, False, hypothetical).answers()
        lower, given = observations.evidence(compiled.given, own)
        state = Propagation(compiled, lower, options.independent, given)
        state.take_copies(found.state)
        assert found.network is not None
        yield evolve(found, rows=own, state=state, network=found.network.reshape(len(own), -1).T)
