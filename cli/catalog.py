"""Which commands exist, and the line that `stallscope --help` gives each. It imports none of them."""

from stallscope.analysis import help_of, report_names

COMPLETION_VARIABLE = "_STALLSCOPE_COMPLETE"
# Each is the module of its name in `commands`. Reports are found in `analysis`.
_BEFORE_REPORTS = {
    "Start here": {
        "doctor": "Try the probes, the broker, the store and the clock, and give each fault's fix",
        "demo": "Run the whole pipeline here on a real workload, and print the reports",
        "record": "Trace this host into the store, with no broker",
        "up": "Run a broker, an aggregator and a collector here, until interrupted",
        "serve": "Serve the reports as web pages and as JSON, until stopped",
    }
}
_AFTER_REPORTS = {
    "Run a fleet": {
        "collect": "Trace this host and publish batches, until stopped",
        "aggregate": "Move batches from the broker into the store, until stopped",
        "capture": "Make hosts ship the detail in their flight recorders",
        "nats-config": "Write nats-server's configuration, and credentials for hosts",
    },
    "Manage": {
        "completion": "Print the script that makes a shell complete commands and options",
        "import": "Load a text trace, or the batch files that `collect --output` wrote",
        "migrate": "Create or upgrade the store's tables, views and roles",
        "rejected": "List or replay the batches that aggregators have set aside",
        "retention": "Show or set how long the store keeps each class of data",
        "rollup": "Roll up a store's history now, where no aggregator does",
    },
}
COMMANDS = {
    name: line for group in (_BEFORE_REPORTS | _AFTER_REPORTS).values() for name, line in group.items()
}
# Only the order of the help. A report that is not named here comes after these.
_FIRST_REPORTS = [
    "incidents",
    "hosts",
    "trend",
    "thieves",
    "irqs",
    "why",
    "compare",
    "stacks",
    "workqueues",
    "rds",
    "timeline",
    "sql",
]


def names() -> list[str]:
    return [*COMMANDS, *report_names()]


def groups() -> dict[str, dict[str, str]]:
    reports = {
        name: help_of(name).partition("\n")[0].rstrip(".") for name in [*_FIRST_REPORTS, *report_names()]
    }
    return {**_BEFORE_REPORTS, "Reports": reports, **_AFTER_REPORTS}


def overview() -> str:
    lines = [
        "Usage: stallscope COMMAND [OPTIONS]",
        "",
        "What stalled, on which host, and who took the time, across a Linux fleet.",
    ]
    for title, group in groups().items():
        lines += ["", f"{title}:", *(f"  {name:<12} {line}" for name, line in group.items())]
    return "\n".join(
        [*lines, "", "`stallscope COMMAND --help` lists its options; `--version` prints the version."]
    )
