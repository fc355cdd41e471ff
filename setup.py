"""The C extensions: each folder named `native` becomes the module `_native` beside it."""

from pathlib import Path

from setuptools import Extension, setup

PACKAGE = Path("src/stallscope")


def extension(folder: Path) -> Extension:
    return Extension(
        ".".join([*folder.parent.relative_to(PACKAGE.parent).parts, "_native"]),
        sources=sorted(map(str, folder.glob("*.c"))),
        depends=sorted(map(str, folder.glob("*.h"))),
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=["-std=gnu11", "-O2", "-fvisibility=hidden", "-Wall", "-Wextra"],
    )


setup(
    ext_modules=[extension(folder) for folder in sorted(PACKAGE.glob("collector/*/native"))],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
