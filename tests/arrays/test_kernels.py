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
