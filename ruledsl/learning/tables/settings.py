"""The table learner's options."""

from attrs import field, frozen

from ruledsl.limits import Limits

DEFAULT_TOP = 20
DEFAULT_CONDITIONS = 3


@frozen
class TableSettings:
    target: str | None = None
    top: int | None = None
    max_conditions: int | None = None
    """By default 3, but an ordinary predictive set has as many as MDL allows."""
    categorical: bool = False
    keep_redundant: bool = False
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Columns to use although they look like identifiers."""
    limits: Limits = field(factory=Limits)
    any_classes: bool = False
    """Whether the target's values are known to be classes, however many they are."""
    combine: str | None = None
    """`evidence` for a scorecard."""
    max_rules: int | None = None
    weight: str | None = None
    baskets: bool = False
    """Whether the columns are items, of which rules may only say that they are present."""

    @property
    def predictive(self) -> bool:
        return self.target is not None and self.top is None
