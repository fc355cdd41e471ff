"""What a store's public views hold, in a form that can be kept and compared.

To keep a new format's fixtures, put batches from a guest in DIR/batches and run
`python -m tests.compatibility.contents DIR`. Never make a released format's again.
"""

import hashlib
import json
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.tracing import stallscope

VIEWS = Path(__file__).parents[2] / "schemas/views"


def contents(store, view, columns):
    listed = ", ".join(f"`{name}`" for name in columns)
    rows = sorted(
        json.dumps(row, sort_keys=True) for row in store.user_query(f"SELECT {listed} FROM {view}")[1]
    )
    return {
        "columns": columns,
        "rows": len(rows),
        "sha256": hashlib.sha256("\n".join(rows).encode()).hexdigest(),
    }


def all_contents(store):
    views = sorted(path.stem for path in VIEWS.glob("*.sql"))
    return {view: contents(store, view, store.user_query(f"SELECT * FROM {view}")[0]) for view in views}


def keep(directory):
    from stallscope.store import open_store

    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        stallscope("import", directory / "batches", "--store", store)
        with open_store(str(store)) as opened:
            found = all_contents(opened)
        with tarfile.open(directory / "store.tar.xz", "w:xz") as archive:
            archive.add(store, "store")
    lines = (f"{json.dumps(view)}: {json.dumps(held)}" for view, held in found.items())
    (directory / "views.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    keep(Path(sys.argv[1]))
