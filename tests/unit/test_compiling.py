import subprocess
import sys

CALLEE = "from kscm_dask.compute.jit import inner\n@inner\ndef value():\n    return {}\n"
CALLER = """
from callee import value
from kscm_dask.compute.jit import compiled
@compiled
def outer():
    return value() + 1
print(outer(), len(outer.stats.cache_hits))
"""


def test_a_kernel_is_cached_until_one_that_it_imports_changes(tmp_path):
    def run():
        return subprocess.check_output(
            [sys.executable, "-B", "-c", "import caller"], cwd=tmp_path, text=True
        ).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert [run(), run()] == [["2", "0"], ["2", "1"]]
    (tmp_path / "callee.py").write_text(CALLEE.format(10))
    assert run() == ["11", "0"]
