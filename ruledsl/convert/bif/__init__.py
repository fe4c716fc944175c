"""Bayesian networks in the Bayesian Interchange Format: an `importer` and an `exporter`."""
