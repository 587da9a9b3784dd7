"""Compile ``cuda/*.cu`` with NVRTC, and keep the machine code on disk.

CuPy's own loader would always flush float32 denormals to zero, and would not notice a change to
one of our headers. Both matter here: the GPU must give NumPy's bytes.
"""

import hashlib
import logging
import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cupy
from cupy.cuda import nvrtc

from vdbtool.errors import VdbtoolError
from vdbtool.kernels.targets import Nvrtc
from vdbtool.output import open_output

SOURCES = Path(__file__).parent.parent / "cuda"
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--generate-line-info")

Defines = tuple[tuple[str, object], ...]  #: macros and their values

log = logging.getLogger(__name__)
_announcing = threading.Lock()


def cache_folder() -> Path:
    if chosen := os.environ.get("VDBTOOL_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vdbtool")


@cache
def installed_nvrtc() -> Nvrtc:
    try:
        return Nvrtc(nvrtc.getVersion(), nvrtc.getSupportedArchs())
    except (RuntimeError, OSError) as error:
        raise VdbtoolError(
            f"CUDA's compiler library, NVRTC, cannot be loaded ({str(error).splitlines()[0]})",
            "install vdbtool with its cu12 or cu13 extra, or use `device='cpu'`",
        ) from None


def load_module(file: str, defines: Defines, capability: int) -> Any:
    """The kernels of ``file``.cu, on the current GPU."""
    with suppress(VdbtoolError):
        return _load(code_of(file, defines, capability))
    return _load(code_of(file, defines, capability, afresh=True))  # the cache may be to blame


@cache
def code_of(file: str, defines: Defines, capability: int, afresh: bool = False) -> bytes:
    """From the cache on disk, if that has an intact copy."""
    compiler, sources = installed_nvrtc(), _with_headers(f"{file}.cu")
    target = compiler.target(capability)
    text = repr((sources, sorted(defines), OPTIONS, cupy.__version__, compiler.version))
    path = cache_folder() / f"{file}-{target}-{hashlib.sha256(text.encode()).hexdigest()[:24]}"
    with suppress(OSError):
        cached = path.read_bytes()
        if not afresh and cached[:32] == hashlib.sha256(cached[32:]).digest():
            return cached[32:]
    with _announcing:
        _announce()
    code = compile_source(sources[0], f"{file}.cu", dict(defines), target)
    with suppress(OSError, VdbtoolError):  # without a cache, the next run compiles again
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_output(path) as out:
            out.write(hashlib.sha256(code).digest() + code)
    return code


def compile_source(source: str, name: str, defines: Mapping[str, object], target: str) -> bytes:
    """Machine code for a target such as ``sm_90``, or PTX for ``compute_90``. It needs no GPU."""
    options = [*OPTIONS, f"-arch={target}", f"-I{SOURCES}"]
    options += [f"-D{macro}={value}" for macro, value in defines.items()]
    program = nvrtc.createProgram(source, name, [], [])
    try:
        nvrtc.compileProgram(program, options)
        return (nvrtc.getCUBIN if target.startswith("sm_") else nvrtc.getPTX)(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"{name}: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def _load(code: bytes) -> Any:
    module = cupy.cuda.Module()
    try:
        module.load(code)
    except cupy.cuda.driver.CUDADriverError as error:
        cause = f"the NVIDIA driver cannot load the kernels ({error})"
        raise VdbtoolError(cause, "update it, or use `device='cpu'`") from None
    return module


def _with_headers(name: str) -> list[str]:
    text = (SOURCES / name).read_text("utf-8")
    headers = re.findall(r'^#include "(.+)"', text, re.MULTILINE)
    return [text, *(part for header in headers for part in _with_headers(header))]


@cache
def _announce() -> None:
    log.info("compiling GPU kernels for first use; they are kept in %s", cache_folder())
