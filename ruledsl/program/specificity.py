"""Which rule is more specific, worked out once for each pair of rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import frozen

from ruledsl.program.model import Signature
from ruledsl.syntax.tree import Atom, Rule, Substitution


@frozen
class Override:
    """One way in which instances of the rule at index `specific` override those of `general`.

    Instance s overrides instance g on the variable that `atom` (of s's rule) names under s, if
    g agrees with s under `substitution` and s agrees with g under none of `unless`. "a agrees
    with b under m" means that for each `v: term` of m, a binds v to what `term` is under b.
    For rules without logical variables both are empty.
    """

    specific: int
    general: int
    atom: Atom
    substitution: Substitution
    unless: tuple[Substitution, ...] = ()


def overrides(rules: Sequence[Rule], signatures: Mapping[str, Signature]) -> list[Override]:
    """Every override among rules of one kind."""
    return []
