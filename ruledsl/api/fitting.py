"""Rules against data: `fit` and `score`."""

from ruledsl.api.base import Base


class Fitting(Base):
    __slots__ = ()
