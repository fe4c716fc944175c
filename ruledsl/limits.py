"""The limits that keep a mistaken file from taking the machine down."""

from attrs import frozen

from ruledsl.diagnostics import NOWHERE, Diagnostic, LimitError, Span


@frozen
class Limits:
    statement_length: int = 10_000_000
    """Characters in one statement."""
    include_depth: int = 100
    """Files that include each other in a row."""
    instances: int = 20_000_000
    """Bindings that one rule or definition may have, in mid-join too."""
    pairs: int = 10_000_000
    """Pairs of rules on one name that must be weighed to see which is more specific."""
    states: int = 200_000
    """Joint states that exact prediction may hold for one group of dependent variables."""
    symmetry: int = 100_000
    """Renamings tried to tell whether two states are one, or whether one rule covers another."""
    cells: int = 50_000_000
    """Entries in all the tables that exact updating holds for one case."""
    candidates: int = 100_000_000
    """Rules of each length that the search of a table may weigh."""
    fitting: int = 500_000_000
    """Evaluations of a rule on a row where `fit` must infer `likeliest` rules' conditions."""
    entries: int = 2_000_000
    """Entries in one table that an import or export may hold."""
    cases: int = 2_000
    """Rules or outcomes that an import or export may split one action into."""
    tables: int = 5_000
    """Tables that the DBNs of one export may need, over all its actions."""
    steps: int = 1_000_000_000
    """Steps that one simulation, or one prediction by sampling, may draw."""
    arrows: int = 1_000
    """Arrows in a drawing that Graphviz is asked to lay out."""
    megabytes: int = 1_200
    """Memory that the search for a policy may fill, about. It then gives the best one so far."""

    def check_steps(self, steps: int) -> None:
        if steps > self.steps:
            raise self.refusal("steps", f"this would draw {steps:,} steps or more")

    def refusal(self, name: str, what: str, span: Span = NOWHERE, advice: str = "") -> LimitError:
        """The error for passing the limit `name`, with the option that lifts it."""
        value = getattr(self, name)
        lift = f"raise the limit with --limit {name.replace('_', '-')}={10 * value}"
        message = f"{what}; the limit is {value:,}"
        return LimitError(
            Diagnostic("limit", message, span, f"{advice}, or {lift}" if advice else lift)
        )
