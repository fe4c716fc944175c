"""The commands. Each is the `command` of one module here, imported only when it runs."""

COMMANDS = {
    "infer": "What is probably so, as intervals.",
    "explain": "Why a proposition is believed, or why not.",
    "ask": "Ask the questions that tell most about a goal.",
    "predict": "The next state, after one action or several.",
    "simulate": "Sample a trace of steps.",
    "learn": "Learn rules from a table or a trace.",
    "fit": "Re-estimate the rules' probabilities from data.",
    "score": "How well the rules predict data.",
    "audit": "Each rule's updated probability and its error.",
    "lint": "Find slips and silently wrong answers.",
    "fmt": "Format rule files.",
    "test": "Run saved transcripts as regression tests.",
    "repl": "Build and question a knowledge base at a prompt.",
    "lsp": "Run the language server.",
    "graph": "Draw the rule net, or an action's two-slice network.",
    "import": "Turn PPDDL or BIF into rules.",
    "export": "Write the rules as PPDDL, BIF or a DBN.",
}


def module_of(name: str) -> str:
    return f"{__name__}.{'import_' if name == 'import' else name}"
