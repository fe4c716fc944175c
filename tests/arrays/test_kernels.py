import subprocess
import sys

import pytest

KERNEL = """
from ruledsl.arrays.kernels import compiled

def square(x):
    return x * x

def total(n):
    result = 0
    for x in range(n):
        result += square(x)
    return result

print(compiled(total)(4), compiled(total) is total)
"""


@pytest.mark.parametrize(("hidden", "printed"), [("", "14 False"), ("numba", "14 True")])
def test_a_kernel_runs_with_or_without_numba(write, monkeypatch, tmp_path, hidden, printed):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    script = write("package/kernel.py", f"import sys\nsys.modules[{hidden!r}] = None\n{KERNEL}")
    assert subprocess.check_output([sys.executable, script], text=True).strip() == printed
    assert list(script.parent.iterdir()) == [script]


def test_a_damaged_or_unwritable_cache_is_a_miss(write, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    script = write("package/kernel.py", KERNEL)

    def check():
        assert subprocess.check_output([sys.executable, script], text=True).strip() == "14 False"

    check()
    for pattern in ("*.nbc", "*.nbi"):
        (entry,) = tmp_path.rglob(pattern)
        entry.write_bytes(entry.read_bytes()[:30])
        check()
        assert entry.stat().st_size > 30
    entry.unlink()
    entry.mkdir()
    check()
