"""Adapters for optional libraries, one module each: Dask, Gymnasium, Pygments, scikit-learn."""
