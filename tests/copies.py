import os
import subprocess
from pathlib import Path

import stallscope


def copy_package(directory):
    """A copy to edit, and the environment in which stallscope runs from it."""
    subprocess.run(["cp", "-rL", Path(stallscope.__file__).parent, directory], check=True)
    environment = {**os.environ, "PYTHONPATH": str(directory), "STALLSCOPE_INSPECT": f"pid:{os.getpid()}"}
    return directory / "stallscope", environment
