"""The commands, in one table. Each is the function of its name in a module that loads on use."""

from importlib import import_module
from keyword import iskeyword

import click

COMMANDS = {
    "infer": ("beliefs", "What is probably so, as intervals."),
    "explain": ("beliefs", "Why a proposition is believed, or why not."),
    "ask": ("beliefs", "Ask the questions that tell most about a goal."),
    "predict": ("actions", "The next state, after one action or several."),
    "plan": ("actions", "The best next action, and what the policy achieves."),
    "simulate": ("actions", "Sample a trace of steps."),
    "learn": ("data", "Learn rules from a table or a trace."),
    "fit": ("data", "Re-estimate the rules' probabilities from data."),
    "score": ("data", "How well the rules predict data."),
    "audit": ("beliefs", "Each rule's updated probability and its error."),
    "lint": ("checks", "Find slips and silently wrong answers."),
    "fmt": ("checks", "Format rule files."),
    "test": ("sessions", "Run saved transcripts as regression tests."),
    "repl": ("sessions", "Build and question a knowledge base at a prompt."),
    "lsp": ("sessions", "Run the language server."),
    "graph": ("formats", "Draw the rule net, or an action's two-slice network."),
    "import": ("formats", "Turn PPDDL, BIF or ProbLog into rules."),
    "export": ("formats", "Write the rules as PPDDL, BIF or a DBN."),
}
"""The module and the summary of each."""


def load_command(name: str) -> click.Command:
    module = import_module(f"{__name__}.{COMMANDS[name][0]}")
    command: click.Command = getattr(module, f"{name}_" if iskeyword(name) else name)
    command.name = name
    return command
