"""Learned rules as a scikit-learn classifier."""

from __future__ import annotations

import warnings
from itertools import compress
from numbers import Integral
from typing import Any, Self

import numpy as np
from attrs import evolve
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ruledsl.api import arguments
from ruledsl.api.letter_case import read_for_program
from ruledsl.api.loading import from_statements
from ruledsl.arrays.types import Floats, Mask
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import infer_rows
from ruledsl.data.cells import in_order, number_column, recode, renumbered
from ruledsl.data.cleaning import clean_table
from ruledsl.data.dataset import Dataset, value_counts
from ruledsl.data.table import Column, Table
from ruledsl.diagnostics import RuleWarning
from ruledsl.files.header import Header
from ruledsl.files.sheet import Sheet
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
        Treat a missing value as a value of its own, with `top` too.
    combine : {"likeliest", "evidence"}, optional
        "evidence" gives a scorecard: rules whose log-odds add up. It ranks far better.
    max_rules : int, optional
        The most rules with conditions.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by that of its class. The probabilities shift with it.
    threshold : float or str, optional
        `predict` gives the rarest class wherever its probability is at least this.
        "CLASS=0.2" names another class.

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
        combine: str | None = None,
        max_rules: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        threshold: float | str | None = None,
    ) -> None:
        self.top = top
        self.max_conditions = max_conditions
        self.categorical = categorical
        self.keep_unknown = keep_unknown
        self.combine = combine
        self.max_rules = max_rules
        self.class_weight = class_weight
        self.threshold = threshold

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` is read as `ruledsl learn --weight` reads its column."""
        arguments.threshold(self.threshold)
        name = getattr(y, "name", None)
        y = validate_data(self, y=y)
        check_classification_targets(y)
        table = clean_table(self._sheet(X, reset=True).table(bool(self.keep_unknown)))
        check_consistent_length(X, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to predict")
        self._rarest = int(np.bincount(codes).argmin())

        self.target_ = _unused(name if name and isinstance(name, str) else "y", table)
        labels = self._labels()
        values = in_order(labels)
        target = renumbered(self.target_, values, list(map(values.index, labels)), codes)
        table, weight = evolve(table, columns=(*table.columns, target)), None
        if (weights := self._weights(y, sample_weight)) is not None:
            weight = _unused("weight", table)
            column = number_column(weight, weights, np.arange(len(weights)))
            table = _weighing_rows(
                evolve(table, columns=(*table.columns, column)), weights > 0, self.target_
            )
        settings = TableSettings(
            self.target_,
            _integer("top", self.top),
            _integer("max_conditions", self.max_conditions),
            bool(self.categorical),
            any_classes=True,
            combine=self.combine,
            max_rules=_integer("max_rules", self.max_rules),
            weight=weight,
        )
        arguments.table_settings(settings)
        learned = learn(Dataset.of(table), settings)
        self.knowledge_base_ = from_statements(learned.lines, warnings=learned.notes)
        self.rules_ = self.knowledge_base_.to_text()
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the probability, from which the interpreter decides."""
        verdicts = self._verdicts(X)
        # Rules in conflict can claim more than all of the probability.
        normalised: Floats = verdicts.shares / verdicts.shares.sum(axis=1, keepdims=True)
        return normalised[:, list(map(verdicts.values.index, self._labels()))]

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class, or the first of several; or the one that reaches its `threshold`."""
        shares = self.predict_proba(X)
        if threshold := arguments.threshold(self.threshold):
            place = self._rarest
            if threshold.value is not None:
                named = threshold.on(self.knowledge_base_.program, self.target_).value
                place = [*self._labels(), None].index(named)
            shares[:, place] = np.where(shares[:, place] >= threshold.probability, 2, -1)
        decisions: NDArray[Any] = self.classes_[shares.argmax(axis=1)]
        return decisions

    def __str__(self) -> str:
        return str(getattr(self, "rules_", repr(self)))

    def _verdicts(self, X: Any) -> Verdicts:
        check_is_fitted(self)
        program = self.knowledge_base_.program
        table, respellings = read_for_program(program, self._sheet(X, reset=False))
        answers, notes = infer_rows(program, table, [self.target_], self.knowledge_base_.cache)
        for note in (*respellings, *notes):
            warnings.warn(note.message, RuleWarning, stacklevel=3)
        return answers[self.target_]

    def _labels(self) -> list[Constant]:
        """The classes as values. If two would be one number, or a blank, all get a prefix."""
        if self.classes_.dtype == np.bool_:
            return [FALSE, TRUE]
        labels = [constant(str(label)) for label in self.classes_]
        if len({*labels} - {"", "?"}) < len(labels):
            return [f"class {label}" for label in self.classes_]
        return labels

    def _weights(self, y: Any, sample_weight: Any) -> Floats | None:
        if sample_weight is None and self.class_weight is None:
            return None
        weights: Floats = np.ones(len(y))
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, dtype=float, ensure_non_negative=True
            )
            if weights.shape != y.shape:
                raise ValueError(f"sample_weight has the shape {weights.shape}, not {y.shape}")
            if not weights.any():
                raise ValueError("sample_weight is zero in every row")
        if self.class_weight is not None:
            # They say what errors cost, so they add no rows.
            costs = compute_sample_weight(self.class_weight, y) * weights
            weights = costs * weights.sum() / costs.sum()
        return weights

    def _sheet(self, X: Any, reset: bool) -> Sheet:
        """A data frame keeps its columns' types; anything else is checked as an array."""
        frame = hasattr(X, "columns")
        if isinstance(X, list | tuple):  # beside a text, NumPy would turn NaN into "nan"
            X = np.array(X, object) if np.array(X).dtype.kind == "U" else X
        X = validate_data(
            self, X, reset=reset, skip_check_array=frame, dtype=None, ensure_all_finite=False
        )
        if reset:
            named = frame and all(isinstance(name, str) for name in X.columns)
            self._names = list(X.columns) if named else [f"x{i}" for i in range(X.shape[1])]
        sheet = read_sheet(X if frame else dict(zip(self._names, X.T, strict=True)))
        names = tuple(Header.of(self._names, FRAME, 1).names)
        return evolve(sheet, names=names)


def _integer(name: str, value: Any) -> int | None:
    if value is not None and not isinstance(value, Integral):
        raise ValueError(f"{name} must be an integer or None, not {value!r}")
    return None if value is None else int(value)


def _unused(name: str, table: Table) -> str:
    while any(column.name == name for column in table.columns):
        name += "_"
    return name


def _weighing_rows(table: Table, rows: Mask, target: str) -> Table:
    """Only these rows and their values, so that a weight of 0 is the same as no row."""

    def compacted(column: Column) -> Column:
        return recode(column, list(compress(column.values, value_counts(column))))

    columns = table.select(rows).columns
    return evolve(table, columns=tuple(c if c.name == target else compacted(c) for c in columns))
