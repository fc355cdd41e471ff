"""Where data goes when no option says. Apart from the store's package, which a collector never loads."""

import os


def default_store() -> str:
    data_home = os.environ.get("XDG_DATA_HOME", "")
    if not os.path.isabs(data_home):
        data_home = os.path.expanduser("~/.local/share")
    return os.path.join(data_home, "stallscope", "store")


DEFAULT_STORE = default_store()
WEB_ADDRESS = "127.0.0.1:9473"
