"""Checks of a knowledge base: `lint`."""

from ruledsl.api.base import Base


class Linting(Base):
    __slots__ = ()
