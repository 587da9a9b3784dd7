import json
import subprocess
import sys

import pytest

import vdbtool
from vdbtool.cli.app import COMMANDS, GROUPS
from vdbtool.kernels.device import gpu_problem


def test_help_lists_every_command_and_imports_no_numerics(cli):
    done = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    listed = [
        line.split()[0] for line in done.stdout.decode().split("Commands:")[1].splitlines()[1:]
    ]
    assert set(COMMANDS) <= set(listed)
    text = " ".join(done.stdout.decode().split("Commands:")[1].split())
    assert "..." not in text
    assert "probe Look up or sample a grid: one answer for each coordinate, in order." in text
    assert all(f"{title}: {names[0]} " in text for title, names in GROUPS.items())
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "typer" in imported and not imported & {"cupy", "numpy"}


def test_version(cli):
    assert cli("--version").stdout.decode() == f"vdbtool {vdbtool.__version__}\n"


@pytest.mark.parametrize("arguments", [["biuld"], ["build"], ["stats", "--nope"], ["bench"]])
def test_bad_usage_is_one_line_and_exit_2(cli, arguments):
    done = cli(*arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_a_closed_pipe_ends_quietly(samples):
    command = [
        sys.executable,
        "-m",
        "vdbtool",
        "build",
        samples / "knot.ply",
        "-s",
        "0.02",
        "-o",
        "-",
    ]
    with subprocess.Popen([*command, "--device", "cpu"], stdout=-1, stderr=-1) as process:
        assert process.stdout.read(8) == b"NanoVDB0"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("vdbtool st", ["stats"]),
        ("vdbtool build --res", ["--resolution"]),
        ("vdbtool build --type p", ["points"]),
        ("vdbtool export a --format la", ["las", "laz"]),
        ("vdbtool bench s", ["surfaces", "sort", "stats"]),
    ],
)
def test_shell_completion(cli, typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert (
        cli(env={"_VDBTOOL_COMPLETE": "complete_bash", **words}).stdout.decode().split() == offered
    )


def test_devices_says_what_was_found_or_what_to_do(cli):
    found = json.loads(cli("devices", "--json").stdout)
    problem = gpu_problem() and gpu_problem().cause
    assert (found["problem"] or "").startswith(problem or "") and "`" not in (
        found["problem"] or ""
    )
    assert found["auto"] == ("cpu" if gpu_problem() else found["gpus"][0]["device"])
    assert (problem or found["gpus"][0]["name"]) in cli("devices").stdout.decode()
