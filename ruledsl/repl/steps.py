"""The commands that take actions and observations."""

from typing import Any

from attrs import evolve

from ruledsl.api.arguments import refusal
from ruledsl.diagnostics import plural
from ruledsl.display.parts import Styled
from ruledsl.repl.edits import change
from ruledsl.repl.session import Session, Snapshot
from ruledsl.shell import options
from ruledsl.syntax.tree import TOLERANCE


def do(session: Session, action: str) -> None:
    """Move the distribution over states on."""
    state = session.state
    world = state.present.do(action)
    _move(session, evolve(state, world=world, steps=state.steps + 1, episode=state.episode + 1))


def sample(session: Session, action: str, times: int) -> None:
    """Take an action and draw one outcome.

    The step is logged for :learn, :fit and :score.
    """
    import numpy as np

    state, log = session.state, []
    rng = np.random.default_rng([session.seed, len(state.log)])
    world, notes = state.present, None
    for _ in range(times):
        world, step = world.sample(action, rng)
        log.append({"episode": state.episode, **step})
        notes = world.notes if notes is None else notes  # the changes shown start at the first step
    world = evolve(world, notes=notes or ())
    _move(session, evolve(state, world=world, steps=state.steps + times, log=(*state.log, *log)))


def simulate(session: Session, **settings: Any) -> None:
    """Log whole episodes, from the first state.

    The present state stays. With no --do or --plan, the actions are random.
    """
    state = session.state
    seed = session.seed + len(state.log)
    steps = list(options.simulated(session.kb, **settings, seed=seed))
    log = (step | {"episode": (state.episode, step["episode"])} for step in steps)
    session.state = evolve(state, log=(*state.log, *log), episode=state.episode + 1)
    session.note(f"Logged {plural(len(steps), 'step')}, for :learn, :fit and :score.")


def plan(session: Session, conjunction: str, **settings: Any) -> None:
    """The best next action from the present state."""
    chosen = options.plan_options(settings | {"goal": conjunction or settings["goal"]})
    session.console.show(session.kb.plan(state=session.state.present, **chosen))


def see(session: Session, conjunction: str) -> None:
    """Keep the states in which this holds.

    What belief rules conclude is a fresh reading of a sensor, and weighs each state.
    """
    state = session.state
    _move(session, evolve(state, world=state.present.see(conjunction)))


def state(session: Session, conjunction: str, states: bool) -> None:
    """What probably holds now."""
    asked = [conjunction] if conjunction else []
    session.console.show(session.state.present.prediction(asked, states))


def reset(session: Session) -> None:
    """Go back to the first state.

    The log of sampled steps stays.
    """
    session.state = session.state.restarted()
    session.note("Back at the first state.")


def seed(session: Session, number: str) -> None:
    """Change what :sample draws; it starts at 0."""
    if not number.isdecimal() or len(number) > 30:
        raise refusal("a seed is a whole number, 0 or more", "write :seed 7")
    session.seed = int(number)


def _move(session: Session, state: Snapshot) -> None:
    """Moves to a state, and shows what changed."""
    prediction = state.present.prediction()
    was, now = session.state.present.marginals(), prediction.marginals
    moved = [t for t in sorted({*was, *now}) if abs(was.get(t, 0) - now.get(t, 0)) > TOLERANCE]
    if moved:
        changed = {text: now.get(text, 0.0) for text in moved}
        before = {text: was[text] for text in moved if text in was}
        session.console.show(evolve(prediction, marginals=changed, before=before))
    else:
        session.say(*prediction.notes, Styled("Nothing changed.", "quiet"))
    change(session, state)
