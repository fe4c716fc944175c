"""Statements that release 0.1.0 accepted keep their parse.

They were generated with the newer keywords as names, and with spaced arrows. Each is paired with
what that release printed for it.
"""

import json
from pathlib import Path

from ruledsl.syntax.parser import parse

SAMPLES = Path(__file__).with_name("released.jsonl").read_text(encoding="utf-8").splitlines()


def test_they_print_as_they_did():
    for text, printed in map(json.loads, SAMPLES):
        assert list(map(str, parse(text).statements)) == [printed]
