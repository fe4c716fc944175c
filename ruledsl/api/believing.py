"""What is probably so: `infer`."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from ruledsl.api.base import Base, Texts, each
from ruledsl.program import asking

if TYPE_CHECKING:
    from ruledsl.api.deciding import Decisions
    from ruledsl.belief.beliefs import Beliefs
    from ruledsl.data.partitions import Workers
    from ruledsl.files.tables import Source


class Believing(Base):
    __slots__ = ()

    @overload
    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        method: str = "auto",
        independent: bool = False,
    ) -> Beliefs: ...

    @overload
    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        data: Source,
        method: str = "auto",
        independent: bool = False,
        workers: Workers | None = None,
    ) -> Decisions: ...

    def infer(
        self,
        given: Texts = (),
        query: Texts = (),
        *,
        data: Source | None = None,
        method: str = "auto",
        independent: bool = False,
        workers: Workers | None = None,
    ) -> Beliefs | Decisions:
        """Intervals for what the rules conclude, or for the names and atoms in `query`.

        With `data`, a table's path or a data frame, a decision on each queried name for each row.
        `method` is "auto", "ml" or "exact". `independent` takes a rule's conditions to be so.
        """
        program = self._assuming(given).program
        if data is not None:
            from ruledsl.api.deciding import Job

            return Job.of(program, each(query), method, independent).decisions(data, workers)
        from ruledsl.belief.answers import infer

        patterns = [asking.pattern(program, text) for text in each(query)]
        return infer(program, patterns, method, independent)
