import os
import shutil
from pathlib import Path

CHECKED = """
x = torch.ones(3, device="cuda")
print(x.sum().item())
"""


def counting_compiler(folder, command):
    """A compiler that notes each use in `uses`, and then runs `command`."""
    compiler = folder / "compiler"
    compiler.write_text(f'#!/bin/sh\necho >> {folder}/uses\n{command} "$@"\n')
    compiler.chmod(0o755)
    return {"CXX": str(compiler), "XDG_CACHE_HOME": str(folder / "cache")}


def test_ranks_that_start_together_rebuild_a_damaged_library_once(job, tmp_path):
    job(CHECKED).run().assert_healthy()
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    shutil.copytree(usual / "cuprit", tmp_path / "cache" / "cuprit", ignore=shutil.ignore_patterns("tmp*"))
    for library in tmp_path.glob("cache/cuprit/*/watch-*.so"):
        library.write_bytes(library.read_bytes()[:5000])

    result = job("""
        def work(rank):
            assert torch.ones(3, device="cuda").sum() == 3

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=3)
    """).run(env=counting_compiler(tmp_path, "c++"))
    assert result.assert_healthy().report["notes"] == []
    assert (tmp_path / "uses").read_text() == "\n"


def test_a_failed_build_does_not_stop_the_job_or_delay_the_next(job, tmp_path):
    script, env = job(CHECKED), counting_compiler(tmp_path, "false")
    first = script.run(env=env)
    uses = (tmp_path / "uses").read_text()
    second = script.run(env=env)
    assert first.status == second.status == 0
    assert "did not compile" in " ".join(second.report["notes"])
    assert (tmp_path / "uses").read_text() == uses
