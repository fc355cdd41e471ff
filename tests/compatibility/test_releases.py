"""A release's store, spool and batch files still give the figures that it gave. record.py made them.

The store keeps its rows for 3,650 days, the most that it can, so c67246a's fixtures last until December 2036.
"""

import json
import math
import re
from pathlib import Path

import pytest

from stallscope.store import open_store
from tests.compatibility import upgrade
from tests.compatibility.contents import contents
from tests.golden.transcripts import ran
from tests.tracing import stallscope

pytestmark = pytest.mark.waits

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
OF_SLEEPS = r"that takes a collector's \w+ probe$|wake-ups can be followed only in detail"
FIRST_EXPIRY = """SELECT toUInt32(min(expiry)) AS at FROM system.parts
    ARRAY JOIN arrayPushBack(`rows_where_ttl_info.min`, delete_ttl_info_min) AS expiry
    WHERE active AND database = currentDatabase() AND expiry > 0"""


def differences(recorded, found, place):
    """A later release may add fields, but not rows."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        for key, value in recorded.items():
            if key in found:
                yield from differences(value, found[key], f"{place}.{key}")
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        for index, pair in enumerate(zip(recorded, found, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif place.endswith(".variance") and recorded and found:
        # It comes from a sum of floats, whose last digit depends on how far the store's parts have merged.
        yield from (
            []
            if math.isclose(recorded, found, rel_tol=1e-14)
            else [f"{place} was {recorded}, and is {found}"]
        )
    elif recorded != found:
        yield f"{place} was {recorded!r}, and is {found!r}"


def report(store, command, span):
    output, errors, status = ran(store, f"{command} --since {span} --tz UTC --format json")
    assert status == 0, errors
    return json.loads(output)


def changes(store, span, recorded):
    with open_store(str(store)) as opened:
        views = {view: contents(opened, view, held["columns"]) for view, held in recorded["views"].items()}
        reports = {command: report(opened, command, span) for command in recorded["reports"]}
    for command in (command for command in reports if command.startswith("why")):
        # It now says what an old store lacks, and asks for a capture only where that could change its answer.
        for each in (reports[command], recorded["reports"][command]):
            each["warnings"] = [line for line in each["warnings"] if not re.search(OF_SLEEPS, line)]
    return [
        *differences(recorded["views"], views, "views"),
        *differences(recorded["reports"], reports, "reports"),
    ]


def counts(report):
    return [row.get("count", row.get("send_msg")) for row in report.get("irqs", report.get("connections"))]


@pytest.mark.parametrize("kept", RELEASES, ids=lambda path: path.name)
def test_a_store_a_spool_and_batch_files_give_the_figures_that_their_release_gave(tmp_path, kept):
    figures = json.loads((kept / "figures.json").read_text())
    captures = [figures[stage]["views"]["captures"]["rows"] for stage in ("store", "everything")]
    assert 0 < captures[0] < captures[1]

    store = upgrade.open_kept_store(kept, tmp_path)
    changed = changes(store, figures["range"], figures["store"])
    assert not changed, "\n".join(changed)

    upgrade.deliver_spool(kept, store, tmp_path)
    upgrade.import_batches(kept, store)
    changed = changes(store, figures["range"], figures["everything"])
    assert not changed, "\n".join(changed)

    assert "Rolled up" in stallscope("rollup", "--store", store).stdout
    changed = changes(store, figures["range"], figures["everything"])
    assert not changed, "\n".join(changed)
    for command in ("irqs", "rds"):
        rows, rollups = (
            upgrade.report(store, f"{command} --source {s}", figures["range"]) for s in ("rows", "rollups")
        )
        assert rollups["range"]["source"] != "rows" and counts(rollups) == counts(rows) != []

    # An upgrade that shortened the store's retention would pass the rest for a few days.
    with open_store(str(store)) as opened:
        (first,) = opened.query(FIRST_EXPIRY)
        assert set(opened.retention().values()) == {3650}
    assert first["at"] >= int(figures["range"].partition("..")[0]) + 3650 * 86400
