"""Times PDDLGym on logged episodes: pddlgym_speed.py DOMAIN PROBLEM_FOLDER TRACE.

Prints the seconds a step of its bare `get_successor_state` and of its `env.step`, and the share of
steps after which its state was the logged one.
"""

import json
import re
import sys
import time

from pddlgym.core import PDDLEnv, get_successor_state

domain, problems, trace = sys.argv[1:]
env = PDDLEnv(domain, problems, operators_as_actions=False, dynamic_action_space=False)
first, _ = env.reset()
objects = {one.name: one for one in first.objects}


def literal(text):
    name, *arguments = re.findall(r"[\w-]+", text)
    return env.domain.predicates[name](*(objects[argument] for argument in arguments))


def state(texts):
    known = (text for text in texts if text.split("(")[0] in env.domain.predicates)
    return first.with_literals(map(literal, known))


with open(trace) as file:
    lines = [json.loads(line) for line in file]
steps = [(state(line["state"]), literal(line["action"]), state(line["next"])) for line in lines]
mode = env._inference_mode


def bare(before, action):
    get_successor_state(before, action, env.domain, inference_mode=mode)


def stepped(before, action):
    env.set_state(before)
    env.step(action)


def seconds(job):
    """For one step. `env.step` lists every ground literal, so a large instance is cut short."""
    start, done = time.perf_counter(), 0
    while done < len(steps) and time.perf_counter() < start + 1:
        job(*steps[done][:2])
        done += 1
    return (time.perf_counter() - start) / done


def possible(before, action):
    found = get_successor_state(before, action, env.domain, get_all_transitions=True)
    return [one.literals for one in (found if isinstance(found, frozenset) else [found])]


times = {job.__name__: min(seconds(job) for _ in range(3)) for job in (bare, stepped)}
agreed = sum(after.literals in possible(before, action) for before, action, after in steps)
print(json.dumps(times | {"agreed": agreed / len(steps)}))
