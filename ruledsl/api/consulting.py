"""Questioning beliefs: why one is held, how far rules mislead, and what to ask next."""

from ruledsl.api.base import Base


class Consulting(Base):
    __slots__ = ()
