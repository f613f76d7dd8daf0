"""Times workloads side by side: the processes take turns, so that a noisy moment hits them all."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUPRIT = str(HERE.parent / "build" / "prefix" / "bin" / "cuprit")


@dataclass
class Variant:
    wrapper: list[str]
    options: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Figures:
    step_seconds: float
    peaks: list[int]


def under_cuprit(*options: str) -> list[str]:
    return [CUPRIT, "run", *options, "--"]


def take_turns(name: str, batch: int, variants: list[Variant], turns: int, steps: int) -> list[Figures]:
    """The median step of each variant. The first turn warms up and is not counted."""
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [
                        *variant.wrapper,
                        sys.executable,
                        str(HERE / "workloads.py"),
                        name,
                        str(batch),
                        *variant.options,
                    ],
                    env={**os.environ, **variant.environment},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
            for variant in variants
        ]
        replies = [[_ask(process, steps) for process in processes] for _ in range(turns + 1)][1:]
        for process in processes:
            process.communicate()
    return [
        Figures(statistics.median(second for seconds, _ in own for second in seconds), own[-1][1])
        for own in zip(*replies)
    ]


def _ask(process: "subprocess.Popen[str]", steps: int) -> tuple[list[float], list[int]]:
    assert process.stdin and process.stdout and process.stderr
    print(steps, file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        raise RuntimeError(process.stderr.read())
    reply = json.loads(line)
    return reply["seconds"], reply["peaks"]
