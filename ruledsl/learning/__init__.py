"""Learning rules from data, and fitting and scoring given rules.

`tables` and `relations` learn belief rules, and `traces` action rules.
They share `learned` (the result), `rounding` (how learned numbers are written), `regression`
(noisy-OR and softmax), `squarem` (accelerated EM), `metrics` (AUC and calibration) and `progress`.
"""
