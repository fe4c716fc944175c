"""Other forms of a knowledge base: `export` and `graph`."""

from ruledsl.api.base import Base


class Exporting(Base):
    __slots__ = ()
