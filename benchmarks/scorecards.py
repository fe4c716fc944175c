"""Scorecards against boosting, logistic regression and FIGS, in the same folds."""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from threadpoolctl import threadpool_limits

import ruledsl
from benchmarks.harness import PEER_PYTHON, PEERS, RULEDSL, main, report, run
from ruledsl.learning.metrics import Forecasts

TWO_CLASSES = ["attrition", "credit_data", "mlc_churn", "Default", "flights", "breast_cancer"]
MODELS = ["scorecard", "boosting", "logistic", "FIGS"]
measured = {}


def figures(chances, y, fold_of):
    """The mean AUC and log-loss of the folds, and the calibration error of them all."""
    chances, y, fold_of = (array[fold_of >= 0] for array in (chances, y, fold_of))
    scores = chances[:, 1] if chances.shape[1] == 2 else chances
    folds = [fold_of == fold for fold in range(fold_of.max() + 1)]
    auc = np.mean([roc_auc_score(y[rows], scores[rows], multi_class="ovr") for rows in folds])
    stated = (scores, y == 1) if scores.ndim == 1 else (chances.max(1), chances.argmax(1) == y)
    return auc, log_loss(y, chances), Forecasts.of(*stated).calibration_error


def validate(name):
    with tempfile.TemporaryDirectory() as folder:
        command = ["env", "OMP_NUM_THREADS=1", PEER_PYTHON, PEERS / "scorecard_peers.py"]
        subprocess.run([*command, name, folder], check=True)
        X, found = pd.read_csv(Path(folder, "table.csv")), dict(np.load(Path(folder, "peers.npz")))
    y, fold_of = X.pop("y").to_numpy(), X.pop("fold").to_numpy()
    found["scorecard"], seconds, rules = np.zeros_like(found["boosting"]), [], []
    for fold in range(fold_of.max() + 1):
        model, test = ruledsl.RuleClassifier(combine="evidence"), fold_of == fold
        with threadpool_limits(1):
            start = time.process_time()
            model.fit(X[~test], y[~test])
            seconds.append(time.process_time() - start)
        found["scorecard"][test] = model.predict_proba(X[test])
        rules.append(sum(bool(r.conditions) for r in model.knowledge_base_.program.belief_rules))
    found["scorecard seconds"] = np.median(seconds)
    rows = [(*figures(found[model], y, fold_of), found[f"{model} seconds"]) for model in MODELS]
    measured[name] = np.array(rows), np.mean(rules)
    show(name, *measured[name])


def show(name, rows, rules):
    for model, (auc, loss, error, seconds) in zip(MODELS, rows, strict=True):
        size = f", {rules:.1f} rules" * (model == "scorecard")
        shown = f"AUC {auc:.3f}, log-loss {loss:.3f}, calibration {error:.3f}, {seconds:.2f} s"
        report(f"{name}, {model}", shown + size)


def million(decimals=None, kind="parquet"):
    """A million rows of 20 numbers and 10 categories, with a class of about 5%."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(20, 10**6))
    numbers = numbers.round(decimals) if decimals else numbers
    codes = random.integers(0, 8, (10, 10**6))
    risk = random.normal(0, 0.3, 20) @ numbers + (codes[0] == 1) * (numbers[0] > 0.5) - 3.7
    columns = {f"x{i}": column for i, column in enumerate(numbers)}
    columns |= {f"c{i}": pd.Categorical.from_codes(c, [*"abcdefgh"]) for i, c in enumerate(codes)}
    columns["y"] = random.logistic(size=10**6) < risk
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"million.{kind}")
        getattr(pd.DataFrame(columns), f"to_{kind}")(path, index=False)
        done = run(RULEDSL, "learn", path, "--target", "y", "--combine", "evidence", repeats=1)
    shown = f"{done.seconds:.1f} s ({done.cpu_seconds:.1f} s of CPU), {done.peak_mb:.0f} MB"
    job = "a million rows, " + (f"{decimals} decimals" if decimals else f"floats, {kind}")
    report(job, shown, done.seconds <= 10 and done.peak_mb <= 1024)


if __name__ == "__main__":
    jobs = {name: partial(validate, name) for name in [*TWO_CLASSES, "wine", "digits"]}
    jobs |= {"million": partial(million, 3), "floats": million}
    main(jobs | {"floats-csv": partial(million, kind="csv")})
    if names := [name for name in TWO_CLASSES if name in measured]:
        means, rules = (np.mean([measured[name][i] for name in names], axis=0) for i in (0, 1))
        show(f"two classes, mean of {len(names)}", means, rules)
        ours, boosting, logistic, _ = means
        report("AUC", "within 0.005 of boosting", ours[0] >= max(boosting[0] - 0.005, logistic[0]))
        report("log-loss", "within 0.01 of boosting", ours[1] <= boosting[1] + 0.01)
        report("calibration error", "under 0.02", ours[2] < 0.02)
        report("rules", "at most 25", rules <= 25)
        report("time", "no more than boosting", ours[3] <= boosting[3])
