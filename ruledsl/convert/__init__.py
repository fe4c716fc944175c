"""Conversion between rules and other formats.

| Format | Import | Export |
| --- | --- | --- |
| BIF | `bif.importer` | `bif.exporter` |
| PDDL, PPDDL | `ppddl.importer` | `ppddl.exporter` |
| ProbLog | `problog.importer` | |
| dynamic Bayesian network | | `dbn` |
| DOT, Mermaid | | `rule_graph` and `dbn` make a `picture` |

Importers share `parsing`, and exporters share `names`.
"""
