import inspect
import sys

from ruledsl.arrays.canonical import CanonicalForms


def test_a_long_chain_needs_no_deep_stack():
    forms, length = CanonicalForms(10**6), 200
    chain = [(forms.number("Next"), (n, n + 1)) for n in range(length)]
    renamed = [(label, (length - a, length - b)) for label, (a, b) in chain]
    turned = [*chain[:99], (chain[0][0], (100, 99)), *chain[100:]]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 50)
    try:
        assert forms.form(chain) == forms.form(renamed) != forms.form(turned)
    finally:
        sys.setrecursionlimit(limit)
