"""What is probably so: `infer`."""

from ruledsl.api.base import Base


class Believing(Base):
    __slots__ = ()
