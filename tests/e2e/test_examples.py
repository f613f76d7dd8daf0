import re
import sys

import pytest
from harness import MIB, ROOT, line_with, run, text_of

CBERT = ROOT / "examples" / "cbert.py"
SELFRECON = ROOT / "examples" / "selfrecon.py"
ROOM = {"A": 304, "B": 440}


def example(path, *arguments):
    return [sys.executable, path, "--small", *arguments]


@pytest.mark.virtual_only
def test_cbert_alone_dies_in_backward():
    result = run(example(CBERT), "--no-guard")
    assert result.status == 1
    assert "loss.backward()" in result.stderr
    assert re.search("CUBLAS_STATUS_ALLOC_FAILED|device-side assert triggered", result.stderr)
    assert result.report["findings"] == []


@pytest.mark.parametrize("delivery", ["late", "early"])
def test_cbert_is_traced_to_its_labels(delivery):
    result = run(example(CBERT), env={"CUPRIT_VIRTUAL_DELIVERY": delivery}, cwd=ROOT)
    finding = result.verdict("label-out-of-range")
    assert result.status != 0
    assert (
        finding["summary"]
        == "cross_entropy got the target -1; valid targets are 0..30521 and ignore_index -100"
    )
    assert finding["where"] == {
        "file": "examples/cbert.py",
        "line": line_with(CBERT, "F.cross_entropy"),
        "function": "main",
    }
    assert (finding["step"], finding["certainty"]) == (1, "certain")
    assert "of 512 targets are -1 and none is -100" in text_of(finding, "evidence")
    assert "ignore_index=-1" in text_of(finding, "remedies")
    assert "error[label-out-of-range]" in result.stderr


def test_cbert_corrected_gives_the_same_losses_guarded_or_not():
    guarded = run(example(CBERT, "--fixed")).assert_healthy()
    alone = run(example(CBERT, "--fixed"), "--no-guard").assert_healthy()
    assert guarded.stdout.count("loss") == guarded.report["steps"] == 3
    assert guarded.stdout == alone.stdout


def test_selfrecon_a_is_traced_to_its_broadcast():
    result = run(example(SELFRECON, "A"), room=ROOM["A"])
    finding = result.verdict("oom-job-too-large")
    assert "out of memory" in result.stderr
    assert finding["where"]["line"] == line_with(SELFRECON, "part[:, None, :]")
    assert "[2500, 6890, 3]" in text_of(finding, "evidence")
    assert "torch.cdist" in finding["remedies"][0]


def test_selfrecon_b_is_traced_to_its_buffers():
    finding = run(example(SELFRECON, "B"), room=ROOM["B"]).verdict("oom-job-too-large")
    saved = next(
        line
        for line in finding["memory"]["by_line"]
        if line["where"]["line"] == line_with(SELFRECON, "alphas.clone()")
    )
    assert finding["backward"]
    assert (saved["kind"], saved["shape"], saved["dtype"]) == ("activations", [3, 50, 240, 240], "int64")
    assert saved["bytes"] > 98 * MIB
    assert "halve the batch" in text_of(finding, "remedies")
    assert "max_split_size_mb" in text_of(finding, "will_not_help")


@pytest.mark.parametrize("stage", ["A", "B"])
def test_selfrecon_corrected_fits(stage):
    result = run(example(SELFRECON, stage, "--fixed"), room=ROOM[stage]).assert_healthy()
    assert re.search(r"0\.\d{6}", result.stdout)
