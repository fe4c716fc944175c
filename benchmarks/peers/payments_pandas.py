"""The job of benchmarks/payments.py, written by hand in pandas: `payments_pandas.py FOLDER TOP`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

folder, top = Path(sys.argv[1]), int(sys.argv[2])
accounts = pd.read_csv(folder / "accounts.csv", index_col="id", parse_dates=["opened"])
payments = pd.read_csv(folder / "payments.csv", index_col="id", parse_dates=["due", "paid"])
payments["delay"] = (payments.paid - payments.due).dt.days
accounts = accounts.join(
    payments.groupby("account").agg(
        spent=("amount", "sum"), largest=("amount", "max"), delay=("delay", "mean")
    )
)
spent = accounts.spent.fillna(0)
clues = [
    (accounts.debt / accounts.revenue > 0.8, 0.3),
    ((spent / accounts.revenue > 0.5) & (accounts.offshore == "yes"), 0.6),
    (accounts.delay > 20, 0.4),
    ((accounts.largest / spent > 0.6) & (accounts.opened > "2024-01-01"), 0.7),
]
risk = np.max([np.where(holds, p, 0.02) for holds, p in clues], axis=0)
print(pd.Series(risk, accounts.index).nlargest(top).to_csv(header=False), end="")
