"""ProbLog's answers: reads a JSON list of programs, and writes each one's probabilities or null."""

import json
import sys

from problog import get_evaluatable
from problog.errors import ProbLogError
from problog.program import PrologString


def answers(program):
    try:
        found = get_evaluatable("sdd").create_from(PrologString(program)).evaluate()
    except ProbLogError:
        return None
    return {str(atom): probability for atom, probability in found.items()}


json.dump(list(map(answers, json.load(sys.stdin))), sys.stdout)
