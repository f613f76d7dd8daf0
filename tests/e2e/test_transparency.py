import contextlib
import os
import pty
import signal
import subprocess
import sys
import textwrap

import pytest
from harness import CUPRIT, device_options, run

COUNTING = """
import signal, sys, time
received = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: received.append(number))
print("ready", flush=True)
while not received:
    time.sleep(0.01)
time.sleep(0.5)
print(received)
"""


def under_cuprit(*command):
    return [CUPRIT, "run", *device_options(), "--", *command]


def test_input_output_arguments_and_status_pass_through():
    result = run(
        ["sh", "-c", 'cat; printf "%s|" "$@"; echo warned >&2; exit 42', "sh", "[a,b]", "--json", "", "--"],
        input="fed\n",
    )
    assert (result.status, result.stdout) == (42, "fed\n[a,b]|--json||--|")
    assert result.stderr.startswith("warned\n")
    assert "nothing attached to CUDA" in result.stderr


def test_a_fatal_signal_is_raised_again():
    assert run(["sh", "-c", "kill -SEGV $$"]).status == -signal.SIGSEGV


def test_a_missing_command_has_the_shells_status():
    result = run(["no-such-command"])
    assert result.status == 127
    assert "cannot run no-such-command" in result.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_reaches_the_job_exactly_once(send, number):
    with subprocess.Popen(
        under_cuprit(sys.executable, "-c", COUNTING),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert process.stdout.read() == f"[{int(number)}]\n"
    assert process.returncode == 0


def test_the_job_has_the_terminal_and_gets_one_ctrl_c():
    source = (
        f"import os\nassert os.isatty(0) and os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp()\n{COUNTING}"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(CUPRIT, under_cuprit(sys.executable, "-c", source))
    screen = os.read(terminal, 1000)
    os.write(terminal, b"\x03")
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 1000):
            screen += chunk
    assert b"[2]" in screen
    assert os.waitpid(pid, 0)[1] == 0


def test_ignored_signals_and_open_descriptors_are_inherited_and_nothing_else():
    probe = "grep -E 'Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd"
    outputs = [
        subprocess.run(
            ["sh", "-c", 'trap "" HUP; exec "$@" 7</dev/null', "sh", *command],
            capture_output=True,
            check=True,
        ).stdout
        for command in (["sh", "-c", probe], under_cuprit("sh", "-c", probe))
    ]
    assert outputs[0] == outputs[1]


def test_the_job_outlives_cuprit(job):
    script = job("""
        x = torch.ones(3, device="cuda")
        print("ready", flush=True)
        input()
        print(torch.ones(1 << 22, device="cuda")[x.long()].sum().item())
    """)
    command = [
        CUPRIT,
        "run",
        *device_options(),
        "--record",
        script.path.parent,
        "--",
        sys.executable,
        script.path,
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.kill()
        process.wait()
        assert process.communicate("\n")[0] == "3.0\n"


def test_a_fault_is_found_through_a_shell_script_and_data_loader_workers(job, tmp_path):
    script = job("""
        data = [(torch.ones(4), label) for label in (0, 1, 2, 3)]
        model = nn.Linear(4, 3).cuda()
        for inputs, labels in torch.utils.data.DataLoader(data, num_workers=2, pin_memory=True):
            loss = F.cross_entropy(model(inputs.cuda()), labels.cuda(non_blocking=True))  # <-
            print(loss.item() > 0)
    """)
    (tmp_path / "train.sh").write_text(
        f"export PYTHONPATH=. LD_LIBRARY_PATH=$LD_LIBRARY_PATH:.\n{sys.executable} -I job.py\n"
    )
    result = run(["sh", "train.sh"], "--record", tmp_path / "kept", cwd=tmp_path)
    script.assert_blamed(result.verdict("label-out-of-range"))
    assert result.stdout == "True\n" * 3
    assert len(list(tmp_path.glob("kept/*/*.cuprit"))) == 1


def test_cuda_in_a_forked_worker_is_named(job):
    job("""
        torch.zeros(1, device="cuda")
        collate = lambda items: torch.tensor(items).cuda()
        list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=collate, multiprocessing_context="fork"))
    """).run().verdict("fork-after-init")


def test_pythons_paths_and_the_users_sitecustomize_are_untouched(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customised')\nVALUE = 5\n")
    command = [
        sys.executable,
        "-c",
        "import os, sys, sitecustomize; print(sitecustomize.VALUE, sys.path, os.environ['PYTHONPATH'])",
    ]
    env = {"PYTHONPATH": str(tmp_path)}
    assert run(command, env=env).stdout == subprocess.check_output(
        command, env={**os.environ, **env}, text=True
    )


def compile_library(path, source, *flags):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", path, *flags],
        input=textwrap.dedent(source),
        text=True,
        check=True,
    )
    return str(path)


def test_the_users_own_preload_still_finds_the_next_definition(tmp_path):
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        int getppid(void) { return ((int (*)(void))dlsym(RTLD_NEXT, "getppid"))() > 0 ? 4242 : 0; }
    """
    preload = compile_library(tmp_path / "own.so", source)
    assert (
        run([sys.executable, "-c", "import os; print(os.getppid())"], env={"LD_PRELOAD": preload}).stdout
        == "4242\n"
    )


def test_each_library_reaches_its_own_cuda_runtime(tmp_path):
    """Mock runtimes that return their version, with the guard alone above them."""
    for major in (12, 13):
        soname = f"libcudart.so.{major}"
        (tmp_path / "versions").write_text(f"{soname} {{ global: *; }};")
        source = f"int cudaMalloc(void) {{ return 0; }} int cudaGetLastError(void) {{ return {major}; }}"
        runtime = compile_library(
            tmp_path / soname, source, f"-Wl,-soname,{soname},--version-script={tmp_path}/versions"
        )
        caller = "int cudaGetLastError(void); int ask(void) { return cudaGetLastError(); }"
        compile_library(tmp_path / f"user{major}.so", caller, runtime, f"-Wl,-rpath,{tmp_path}")
    source = "from ctypes import *; print(CDLL('./user13.so', RTLD_GLOBAL).ask(), CDLL('./user12.so').ask())"
    libraries = os.path.join(os.path.dirname(CUPRIT), "..", "lib", "cuprit")
    env = {"LD_PRELOAD": f"{libraries}/libcuprit_record.so:{libraries}/libcuprit_guard.so"}
    assert (
        subprocess.check_output(
            [sys.executable, "-c", source], env={**os.environ, **env}, cwd=tmp_path, text=True
        )
        == "13 12\n"
    )
