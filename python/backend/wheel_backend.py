"""Builds the wheel: maturin builds the module, and this adds the program and the recorder.

Two settings can be given with pip's `-C`:

- `glibc=2.17` links with Zig for that version of the C library, and tags the wheel to match.
  Without it, the wheel is for the machine that builds it.
- `optimise=no` makes a slow wheel quickly, for tests.
"""

from __future__ import annotations

import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import maturin

build_sdist = maturin.build_sdist

# What is put here is installed beside Python, as `tool.maturin.data` in pyproject.toml says.
DATA = Path("python/wheel.data")


def get_requires_for_build_wheel(config_settings: Mapping[str, str] | None = None) -> list[str]:
    return ["ziglang"] if "glibc" in (config_settings or {}) else []


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if shutil.which("cargo") is None:
        sys.exit("Building trace-convert needs Rust. Install that, or install a built wheel.")
    settings = config_settings or {}
    profile, recorder_profile = ["--profile", "wheel"], ["--release"]
    if settings.get("optimise") == "no":
        unoptimised = "profile.dev.package.trace-convert.opt-level=0"
        profile = recorder_profile = ["--profile", "dev", "--config", unoptimised]
    tag = []
    if "glibc" in settings:
        link_with_zig(settings["glibc"])
        tag = ["--compatibility", "manylinux_" + settings["glibc"].replace(".", "_")]

    shutil.rmtree(DATA, ignore_errors=True)
    try:
        # Naming both packages gives the library the features that it will have in maturin's build,
        # which then finds it done.
        both = ["-p", "trace-convert", "-p", "trace-convert-python"]
        build("trace-convert", [*both, "--bin", "trace-convert", *profile], DATA / "scripts")
        # The program looks for the recorder in ../lib.
        build("libtrace_record.so", ["-p", "trace-record", *recorder_profile], DATA / "data/lib")
        shutil.copytree("trace-record/include", DATA / "data/include/trace-record")
        arguments = {"maturin.build-args": ["--locked", *profile, *tag]}
        os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
        return maturin.build_wheel(wheel_directory, arguments, metadata_directory)
    finally:
        shutil.rmtree(DATA, ignore_errors=True)


def build(name: str, arguments: list[str], folder: Path) -> None:
    """Has cargo build the file `name`, and copies that into `folder`."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", *arguments]
    messages = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    files = [
        Path(file) for message in messages for file in json.loads(message).get("filenames", [])
    ]
    folder.mkdir(parents=True)
    shutil.copy(next(file for file in files if file.name == name), folder)


def link_with_zig(glibc: str) -> None:
    """Has every cargo that is started from here compile C and link for that version of glibc.

    maturin's own `--zig` would do so for the module alone.
    """
    machine = platform.machine()
    target_folder = Path(os.environ.get("CARGO_TARGET_DIR", "target")).resolve()
    compiler = target_folder / f"zig-cc-glibc-{glibc}"
    target_folder.mkdir(parents=True, exist_ok=True)
    target = shlex.quote(f"{machine}-linux-gnu.{glibc}")
    compiler.write_text(f'#!/bin/sh\nexec maturin zig cc -- -target {target} "$@"\n')
    compiler.chmod(0o755)
    os.environ["CARGO_ZIGBUILD_PYTHON_PATH"] = sys.executable
    os.environ["CC"] = str(compiler)
    os.environ[f"CARGO_TARGET_{machine.upper()}_UNKNOWN_LINUX_GNU_LINKER"] = str(compiler)
