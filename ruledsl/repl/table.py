"""The one table of commands, which drives dispatch, help and completion."""

import inspect

import click

from ruledsl.commands import fit, learn, options, score, simulate
from ruledsl.display.parts import Grid, Styled
from ruledsl.repl import acting, asking, editing, filing, learning, matching
from ruledsl.repl.command import Command, borrowed, options_of
from ruledsl.repl.session import Session, refusal
from ruledsl.syntax.diagnostics import did_you_mean


def help_(session: Session, name: str) -> None:
    """List the commands, or describe one."""
    if not name:
        session.say("Type any statement to add it: `Bird -0.9-> Flies`, `0.8: Bird`.")
        for title, commands in GROUPS.items():
            width = max(len(command.usage) for command in COMMANDS.values())
            rows = [(f"  {command.usage:{width}}", command.summary) for command in commands]
            session.say(Styled(title, "title"), Grid(("command", "job"), rows, labelled=False))
        return
    command = find(name.removeprefix(":"))
    session.say(Styled(command.usage, "title"), inspect.getdoc(command.handler) or "")
    context = click.Context(click.Command(name))
    records = filter(None, (option.get_help_record(context) for option in command.options))
    session.say(Grid(("option", "job"), [(f"  {o}", job) for o, job in records], labelled=False))


def find(name: str) -> Command:
    """The command with this name, or the only one whose name starts so."""
    name = _ALIASES.get(name, name)
    fitting = [name] if name in COMMANDS else [n for n in COMMANDS if name and n.startswith(name)]
    if len(fitting) == 1:
        return COMMANDS[fitting[0]]
    if fitting:
        raise refusal(f":{name} may be " + " or ".join(f":{n}" for n in fitting))
    hint = did_you_mean(f":{name}", (f":{n}" for n in COMMANDS), ":help lists the commands")
    raise refusal(f"there is no command :{name}", hint)


_BELIEF = options_of(options.method, options.independent)
_SHELL_ONLY = ("output", "as_json", "limits")
_LEARN = borrowed(learn.command, _SHELL_ONLY) + options_of(learning.replace_option)
_SIMULATE = borrowed(simulate.command, (*_SHELL_ONLY, "given", "seed"))
_STATE = options_of(click.option("--states", is_flag=True, help="List whole states too."))
_SAMPLE = options_of(
    click.option("--times", type=click.IntRange(1), default=1, help="Take this many steps.")
)
_SAVE = options_of(click.option("--force", is_flag=True, help="Overwrite without asking."))

GROUPS = {
    "Ask": (
        Command("infer", "[PATTERN]", "pattern", asking.infer, _BELIEF),
        Command("why", "PROPOSITION", "pattern", asking.why, _BELIEF),
        Command("match", "RULE-OR-CONDITIONS", "statement", matching.match),
        Command("list", "[NAME]", "pattern", asking.list_),
        Command("conflicts", "", "nothing", asking.conflicts),
        Command("lint", "", "nothing", asking.lint),
        Command("ask", "GOAL", "pattern", asking.ask, _BELIEF),
    ),
    "Act": (
        Command("do", "ACTION", "action", acting.do),
        Command("sample", "ACTION", "action", acting.sample, _SAMPLE),
        Command("simulate", "", "nothing", acting.simulate, _SIMULATE),
        Command("see", "CONJUNCTION", "conditions", acting.see),
        Command("state", "[CONJUNCTION]", "conditions", acting.state, _STATE),
        Command("reset", "", "nothing", acting.reset),
        Command("seed", "NUMBER", "word", acting.seed),
    ),
    "Learn": (
        Command("learn", "[FILE]", "file", learning.learn, _LEARN),
        Command("fit", "[FILE]", "file", learning.fit, borrowed(fit.command, _SHELL_ONLY)),
        Command("score", "[FILE]", "file", learning.score, borrowed(score.command, _SHELL_ONLY)),
    ),
    "Edit": (
        Command("retract", "STATEMENT-OR-NUMBERS", "statement", editing.retract),
        Command("undo", "", "nothing", editing.undo),
        Command("clear", "", "nothing", editing.clear),
        Command("load", "FILE", "file", filing.load),
        Command("reload", "", "nothing", filing.reload),
        Command("edit", "[FILE]", "file", filing.edit),
        Command("save", "[FILE]", "file", filing.save, _SAVE),
    ),
    "Other": (
        Command("help", "[COMMAND]", "command", help_),
        Command("quit", "", "nothing", filing.quit_),
    ),
}
COMMANDS = {command.name: command for commands in GROUPS.values() for command in commands}
_ALIASES = {"exit": "quit", "explain": "why", "?": "help"}
