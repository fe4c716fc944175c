import pytest

import ruledsl
from tests.api.test_match import BLOCKS


def test_listing_numbers_all_but_included_statements(write):
    write("blocks.rules", BLOCKS)
    kb = ruledsl.parse('include "blocks.rules"\nOn(c, a)')
    assert [(number, str(s)) for number, s in kb.listing("a")] == [
        (2, "On(c, a)"),
        (None, "On(a, b)"),
    ]
    assert len(kb.listing()) == 6
    with pytest.raises(ruledsl.RuleError, match="did you mean Steady"):
        kb.listing("Stedy")
