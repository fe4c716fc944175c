"""Learned rules as a scikit-learn classifier."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from attrs import evolve
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ruledsl.api import usage
from ruledsl.api.knowledge import from_statements
from ruledsl.belief.tables.columns import keeps_unknown
from ruledsl.belief.tables.rows import infer_rows
from ruledsl.data.cells import in_order, renumbered
from ruledsl.data.dataset import Dataset
from ruledsl.data.table import Table
from ruledsl.files.header import Header
from ruledsl.files.sheet import KeepUnknown
from ruledsl.files.tables import read_sheet
from ruledsl.files.typed import FRAME
from ruledsl.learning.tables.learner import learn
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant


class RuleClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A small set of probabilistic rules, as `ruledsl learn --target` finds it.

    Columns may hold numbers, text and missing values, and need no encoding or scaling.

    Parameters
    ----------
    top : int, optional
        Take exactly this many best rules by J-measure, in place of a predictive set.
    max_conditions : int, optional
        In one rule. By default as many as improve the fit, or 3 with `top`.
    categorical : bool
        Treat numbers as categories too.
    keep_unknown : bool
        Treat a missing value as a value of its own.

    Attributes
    ----------
    rules_ : str
        The rules, as the text of a `.rules` file.
    knowledge_base_ : KnowledgeBase
        The same, to question, explain and save.
    target_ : str
        The name of the variable that the rules conclude.
    """

    def __init__(
        self,
        top: int | None = None,
        max_conditions: int | None = None,
        categorical: bool = False,
        keep_unknown: bool = False,
    ) -> None:
        self.top = top
        self.max_conditions = max_conditions
        self.categorical = categorical
        self.keep_unknown = keep_unknown

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        usage.at_least(1, top=self.top, max_conditions=self.max_conditions)
        name = getattr(y, "name", None)
        y = validate_data(self, y=y)
        check_classification_targets(y)
        table = self._table(X, self.keep_unknown, reset=True)
        check_consistent_length(X, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to predict")

        self.target_ = name if name and isinstance(name, str) else "y"
        while any(column.name == self.target_ for column in table.columns):
            self.target_ += "_"
        labels = self._labels()
        values = in_order(labels)
        target = renumbered(self.target_, values, list(map(values.index, labels)), codes)
        settings = TableSettings(
            self.target_, self.top, self.max_conditions, self.categorical, any_classes=True
        )
        learned = learn(Dataset.of(evolve(table, columns=(*table.columns, target))), settings)
        self.knowledge_base_ = from_statements(learned.lines, warnings=learned.notes)
        self.rules_ = self.knowledge_base_.to_text()
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each class's share of the probability, from which the interpreter decides."""
        check_is_fitted(self)
        program = self.knowledge_base_.program
        table = self._table(X, keeps_unknown(program), reset=False)
        answers, notes = infer_rows(program, table, [self.target_])
        for note in notes:
            warnings.warn(note.message, stacklevel=2)
        verdicts = answers[self.target_]
        shares = verdicts.shares[:, list(map(verdicts.values.index, self._labels()))]
        # Rules in conflict can claim more than all of the probability.
        normalised: NDArray[np.float64] = shares / shares.sum(axis=1, keepdims=True)
        return normalised

    def predict(self, X: Any) -> NDArray[Any]:
        """The interpreter's decisions. Where it has none, the first of the tied classes."""
        best = self.predict_proba(X).argmax(axis=1)
        decisions: NDArray[Any] = self.classes_[best]
        return decisions

    def __str__(self) -> str:
        return str(getattr(self, "rules_", repr(self)))

    def _labels(self) -> list[Constant]:
        if self.classes_.dtype == np.bool_:
            return [FALSE, TRUE]
        return [constant(str(label)) for label in self.classes_]

    def _table(self, X: Any, keep_unknown: KeepUnknown, reset: bool) -> Table:
        """A data frame keeps its columns' types; anything else is checked as an array."""
        frame = hasattr(X, "columns")
        X = validate_data(
            self, X, reset=reset, skip_check_array=frame, dtype=None, ensure_all_finite=False
        )
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        sheet = read_sheet(X if frame else dict(zip(names, X.T, strict=True)))
        return evolve(sheet, names=tuple(Header.of(list(names), FRAME, 1).names)).table(
            keep_unknown
        )
