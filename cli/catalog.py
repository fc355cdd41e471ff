"""Which commands exist, read from the folder of commands without importing them."""

from __future__ import annotations

import ast
import os

_FOLDER = os.path.join(os.path.dirname(__file__), "commands")

# Only the order of the help. A command that is not named here goes last in Reports or in Manage.
_ORDER = {
    "Start here": ["doctor", "demo", "record", "up"],
    "Reports": [
        "hosts",
        "thieves",
        "irqs",
        "why",
        "compare",
        "stacks",
        "workqueues",
        "rds",
        "timeline",
        "sql",
    ],
    "Run a fleet": ["collect", "aggregate", "capture", "nats-config"],
    "Manage": ["import"],
}


def modules() -> dict[str, str]:
    """Each command's name and the name of its module."""
    stems = [file[:-3] for file in sorted(os.listdir(_FOLDER)) if file.endswith(".py") and file[0].isalpha()]
    return {stem.rstrip("_").replace("_", "-"): stem for stem in stems}


def overview() -> str:
    summaries = {}
    groups = {title: list(names) for title, names in _ORDER.items()}
    for name, stem in modules().items():
        with open(os.path.join(_FOLDER, f"{stem}.py"), encoding="utf-8") as file:
            source = file.read()
        summaries[name] = _summary(ast.parse(source))
        if not any(name in names for names in groups.values()):
            groups["Reports" if "@report_command" in source else "Manage"].append(name)

    lines = [
        "Usage: stallscope COMMAND [OPTIONS]",
        "",
        "What stalled, on which host, and who took the time, across a Linux fleet.",
    ]
    for title, names in groups.items():
        if listed := [f"  {name:<12} {summaries[name]}" for name in names if name in summaries]:
            lines += ["", f"{title}:", *listed]
    return "\n".join(
        [*lines, "", "`stallscope COMMAND --help` lists its options; `--version` prints the version."]
    )


def _summary(module: ast.Module) -> str:
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "command"]
    text = (functions and ast.get_docstring(functions[0])) or ast.get_docstring(module) or ""
    return text.partition("\n")[0].rstrip(".")
