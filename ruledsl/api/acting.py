"""What actions do: `predict` and `simulate`."""

from ruledsl.api.base import Base


class Acting(Base):
    __slots__ = ()
