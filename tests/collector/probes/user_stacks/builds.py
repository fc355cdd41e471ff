"""The test programs, built in each of the ways in which programs are shipped."""

import os
import re
import shutil
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
OPTIMIZED = "-O2 -fomit-frame-pointer -pthread"
_SCRIPT = f"""
gcc {OPTIMIZED} -g -c "$0/shop.c"
gcc -pthread shop.o -o with-dwarf
gcc -pthread -static -Wl,--strip-debug shop.o -o static
strip --strip-debug with-dwarf -o plain
strip with-dwarf -o stripped
objcopy --only-keep-debug --compress-debug-sections with-dwarf separate.debug
objcopy --add-gnu-debuglink=separate.debug stripped separate
strip --strip-debug separate.debug -o symbols && xz symbols
objcopy --add-section .gnu_debugdata=symbols.xz stripped mini
gcc {OPTIMIZED} -g -O1 "$0/shop.c" -o stranger.debug
objcopy --add-gnu-debuglink=stranger.debug stripped mismatched
g++ {OPTIMIZED} "$0/ledger.cpp" -o ledger
javac -J-XX:TieredStopAtLevel=1 -d . "$0/Till.java"
"""


def build(folder):
    subprocess.run(["sh", "-ec", _SCRIPT, PROGRAMS], cwd=folder, check=True)
    return folder


def build_id(path):
    return re.search(r"Build ID: (\w+)", subprocess.check_output(["readelf", "-n", path], text=True))[1]


def sections(path):
    """Each one's offset and length."""
    listed = subprocess.check_output(["readelf", "-SW", path], text=True)
    found = re.findall(r"\] (\.\S+) +\w+ +\w+ (\w+) (\w+)", listed)
    return {name: (int(offset, 16), int(length, 16)) for name, offset, length in found}


def damage(source, target, names, random, share=0.2):
    """Writes over some bytes of these sections, none of which a program needs to run."""
    content = bytearray(source.read_bytes())
    for name, (offset, length) in sections(source).items():
        for _ in range(int(length * share) if re.fullmatch(names, name) else 0):
            content[offset + random.randrange(length)] = random.randrange(256)
    target.write_bytes(content)
    shutil.copymode(source, target)
    return target


def container(folder, root):
    """Runs the stripped program in its own namespaces, under a root that has its debug file."""
    root.mkdir()
    identity = build_id(folder / "stripped")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", folder / "stripped"], text=True))
    script = f"""mount -t tmpfs root {root} && cd {root}
        cp --parents -L {" ".join(libraries)} . && install -D {folder}/stripped opt/shop
        install -D -m 644 {folder}/separate.debug usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug
        exec {shutil.which("chroot", path=os.defpath + ":/usr/sbin")} --userspec=4321:4321 . /opt/shop "$@"
    """
    return ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", script, "sh"]
