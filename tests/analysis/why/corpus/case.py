"""A question for `why`, and its answer, which is known from how the scene is made."""

import json
from dataclasses import asdict, dataclass, field


@dataclass(frozen=True)
class Culprit:
    """The end of the chain. Of each list any one will do, and an empty one is not checked."""

    name: str  # a regular expression for the whole name
    relations: list[str]
    pids: list[int] = field(default_factory=list)
    tids: list[int] = field(default_factory=list)
    resource_kinds: list[str] = field(default_factory=list)
    resource: str | None = None  # a regular expression that is found in it
    words: list[str] = field(default_factory=list)  # regular expressions, all found in the text
    through: str | None = None  # the name of a step in the chain
    stalls: int = 0  # it is listed as the culprit of at least so many
    ongoing: bool = False  # it must have been named while it lasted
    waited_in: list[str] = field(default_factory=list)  # functions, all in the victim's user stack
    held_in: list[str] = field(default_factory=list)  # and in the culprit's
    each_waited_in: dict[str, str] = field(default_factory=dict)  # one more function, by the victim's tid


@dataclass(frozen=True)
class Delay:
    """A latency in seconds as the client saw it, without the fault and with it."""

    twin: float
    fault: float
    at_least: float = 0

    @property
    def is_real(self):
        return self.fault >= max(2 * self.twin, self.at_least)

    def __str__(self):
        return f"{self.fault * 1000:.1f} ms against the twin's {self.twin * 1000:.1f} ms"


@dataclass(frozen=True)
class Case:
    name: str
    victim: dict[str, list]  # `pids`, `tids` or `comms`
    since: int  # UTC nanoseconds
    until: int
    culprit: Culprit | None = None  # none if it is not stalled
    delay: Delay | None = None


@dataclass
class Played:
    cases: dict[str, Case] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # why a case could not be played, by its name

    def save(self, path):
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, path):
        saved = json.loads(path.read_text())
        for case in saved["cases"].values():
            if case["culprit"]:
                case.update(culprit=Culprit(**case["culprit"]), delay=Delay(**case["delay"]))
        return cls({name: Case(**case) for name, case in saved["cases"].items()}, saved["failures"])
