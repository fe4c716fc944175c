"""The Bayesian Interchange Format: a `parser`, an `importer` and an `exporter`."""
