import os
import subprocess
import sys
from pathlib import Path

import jax

from hifrac.models.compilation_cache import MOST_BYTES

COMPILING = """
import jax
from hifrac.cli import main
from hifrac.models.compilation_cache import keep_compiled_code

def run(arguments):
    keep_compiled_code()
    assert [float(jax.jit(f)(0.0)) for f in (jax.lax.cos, jax.lax.sin)] == [1, 0]

main.run = run
main.main()
"""


def test_python_leaves_the_hosts_cache_off(cli):
    assert cli("predict", Path(__file__).parents[2] / "examples" / "skyserver_simulated.csv").status == 0
    assert jax.config.values["jax_compilation_cache_dir"] is None


def test_the_command_line_repairs_and_bounds_its_cache(tmp_path):
    def entries_after_a_run():
        environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", COMPILING], env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return {path: path.stat().st_size for path in tmp_path.rglob("*-cache")}

    damaged, sound = entries_after_a_run()
    damaged.write_bytes(b"cut short")
    with (huge := damaged.with_name("old-cache")).open("wb") as file:
        file.truncate(MOST_BYTES)
    huge.with_name("old-atime").write_bytes(bytes(8))
    entries = entries_after_a_run()
    assert (set(entries), entries[damaged] > 100) == ({damaged, sound}, True)
