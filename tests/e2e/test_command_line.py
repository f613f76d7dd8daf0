import json
import os
import subprocess

import pytest
from harness import CUPRIT, run


def cuprit(*arguments, **popen):
    return subprocess.run([CUPRIT, *arguments], capture_output=True, text=True, **popen)


def test_cards_lists_them_for_people_and_programs():
    cards = {card["name"]: card for card in json.loads(cuprit("cards", "--json", "-").stdout)["cards"]}
    assert cards["rtx3090"]["capacity"] == 24268 << 20
    assert all(name in cuprit("cards").stdout for name in cards)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--virtual", "rtx3007"], "unknown card 'rtx3007'"),
        (["--virtual", ""], "is empty"),
        (["--virtual", "t4:lots"], "not a size"),
        (["--virtual", "t4:100MiB"], "leaves no room"),
        (["--virtual", "t4", "--json", "missing/report.json"], "cannot write"),
        (["--virtual", "t4", "--record", "/dev/null/folder"], "cannot record"),
        (["--virtaul", "t4"], "--virtaul"),
    ],
)
def test_a_bad_call_is_explained_and_starts_nothing(tmp_path, options, words):
    done = cuprit("run", *options, "--", "touch", "started", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert not (tmp_path / "started").exists()


def test_report_explains_a_folder_that_is_no_recording(tmp_path):
    assert "holds no cuprit recording" in cuprit("report", tmp_path).stderr
    (tmp_path / "job.json").write_text("{")
    done = cuprit("report", tmp_path)
    assert done.returncode == 2
    assert "is damaged" in done.stderr


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg"), reason="there is a GPU")
def test_without_a_gpu_it_names_the_flag_and_does_not_fall_back():
    result = run(["echo", "started"], device=[])
    assert (result.status, result.stdout) == (1, "")
    assert "--virtual" in result.verdict("no-device")["remedies"][0]
