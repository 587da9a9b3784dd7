"""Cards, compilers and control groups other than this machine's."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from vdbtool.errors import VdbtoolError
from vdbtool.kernels.cpu.memory import room_in_groups
from vdbtool.kernels.targets import Nvrtc

ROOT = Path(__file__).parents[2]
CUDA_12 = Nvrtc((12, 4), (50, 60, 61, 70, 75, 80, 86, 89, 90))
CUDA_13 = Nvrtc((13, 0), (75, 80, 86, 89, 90, 100, 120))


@pytest.mark.parametrize(
    ("nvrtc", "capability", "target"),
    [
        (CUDA_12, 70, "sm_70"),
        (CUDA_13, 90, "sm_90"),
        (CUDA_12, 120, "compute_90"),
        (CUDA_13, 103, "compute_100"),
    ],
)
def test_a_known_card_gets_machine_code_and_a_newer_one_ptx(nvrtc, capability, target):
    assert nvrtc.target(capability) == target


@pytest.mark.parametrize(
    ("nvrtc", "capability", "message"),
    [(CUDA_12, 61, "6.1, and the kernels need 7.0"), (CUDA_13, 70, "7.0, which CUDA 13 .* cu12")],
)
def test_a_card_too_old_is_told_what_would_do(nvrtc, capability, message):
    with pytest.raises(VdbtoolError, match=message):
        nvrtc.target(capability)


@pytest.fixture
def build_with(samples, tmp_path):
    """Runs a build as if NVRTC had this version, and knew only these cards."""

    def run(version, capabilities, device):
        script = f"""
from cupy.cuda import nvrtc
nvrtc.getVersion, nvrtc.getSupportedArchs = lambda: {version}, lambda: {capabilities}
from vdbtool.cli.main import main
main()"""
        arguments = "build", samples / "knot.ply", "-s", "0.02", "--type", "index", "-o", "-"
        command = [sys.executable, "-c", script, *arguments, "--device", device]
        env = {**os.environ, "VDBTOOL_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, capture_output=True, cwd=ROOT, env=env)

    return run


@pytest.mark.gpu
def test_a_card_that_nvrtc_has_dropped_gives_the_cpu_or_a_remedy(build_with):
    cpu, auto, cuda = (build_with((99, 0), (990,), device) for device in ("cpu", "auto", "cuda"))
    assert (auto.returncode, auto.stdout, cuda.returncode) == (0, cpu.stdout, 1)
    for said in (auto.stderr, cuda.stderr):
        assert said.count(b"\n") == 1 and b"cu12 extra" in said


@pytest.mark.gpu
def test_ptx_runs_and_the_cache_recovers(build_with, tmp_path):
    import cupy

    older = (75,) if int(cupy.cuda.Device().compute_capability) > 75 else pytest.skip("too old")
    expected = build_with((13, 0), older, "cpu").stdout

    def compiled(version):
        done = build_with(version, older, "cuda")
        assert done.stdout == expected, done.stderr
        return b"compiling" in done.stderr

    assert (compiled((13, 0)), compiled((13, 0))) == (True, False)
    cut, foreign, *_ = entries = sorted(tmp_path.glob("*-compute_75-*"))
    sound = [entry.read_bytes() for entry in entries]
    cut.write_bytes(sound[0][:100])
    foreign.write_bytes(hashlib.sha256(b"no kernel").digest() + b"no kernel")
    assert compiled((13, 0)) and [entry.read_bytes() for entry in entries] == sound
    assert compiled((13, 1))


@pytest.mark.parametrize(
    ("driver", "card", "extra"),
    [
        ("13.0", "9.0", "cu13"),
        ("13.0", "7.0", "cu12"),
        ("12.4", "8.6", "cu12"),
        ("11.8", "7.0", ""),
    ],
)
def test_make_installs_the_cupy_that_the_card_needs(tmp_path, tool, driver, card, extra):
    smi = tmp_path / "nvidia-smi"
    smi.write_text(f'#!/bin/sh\n[ "$1" ] && echo {card} || echo "CUDA Version: {driver}"\n')
    smi.chmod(0o755)
    command = [tool("make", "make"), "-n", "demo", f"VENV={tmp_path}/venv"]
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    plan = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=env).stdout
    assert f'".[{",".join(filter(None, ["test", extra]))}]"' in plan


def machine(root, membership, files):
    for name, text in {"../../../proc/self/cgroup": membership, **files}.items():
        path = Path(os.path.normpath(root / "sys/fs/cgroup" / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return sorted(room_in_groups(root))


def test_a_limit_above_a_nested_group_counts_without_its_page_cache(tmp_path):
    files = {
        "slurm/job/step/memory.max": "max",
        "slurm/job/memory.max": 1000,
        "slurm/job/memory.current": 900,
        "slurm/job/memory.stat": "anon 300\nactive_file 100\ninactive_file 500",
        "slurm/memory.high": 5000,
        "other/memory.max": 1,
    }
    assert machine(tmp_path, "0::/slurm/job/step", files) == [700, 5000]


@pytest.mark.parametrize("folder", ["memory/docker/a", "memory"])
def test_version_1_on_a_host_and_in_a_container(tmp_path, folder):
    files = {"limit_in_bytes": 1000, "usage_in_bytes": 600, "stat": "total_inactive_file 200"}
    files = {f"{folder}/memory.{name}": text for name, text in files.items()}
    assert machine(tmp_path, "5:cpu,cpuacct:/b\n4:memory:/docker/a\n0::/", files) == [600]


def test_no_groups_set_no_limit(tmp_path):
    assert list(room_in_groups(tmp_path)) == []
