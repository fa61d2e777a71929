"""Records what the scripts print with the real libraries. On a machine with an H100: python -m tests.standins.record

It needs Triton, CuPy, PyTorch and numba-cuda, whose version 0.30 wants a NumPy before 2.5. Each script's output goes
into the .txt file beside it, and the GPU's name and the versions into recorded_with.txt. A script that fails keeps its
old recording.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
FOLDERS = ("numba_scripts", "triton_scripts", "cupy_scripts")


def record(script):
    """Returns whether it ran to its end."""
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    if done.returncode:
        print(f"{script} failed:\n{done.stdout}{done.stderr}", file=sys.stderr)
    else:
        script.with_suffix(".txt").write_text(done.stdout, "utf-8")
    return not done.returncode


def main():
    import cupy

    gpu = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    with ThreadPoolExecutor() as pool:
        ran = list(pool.map(record, [script for folder in FOLDERS for script in (HERE / folder).glob("*.py")]))
    versions = f"numba-cuda {version('numba-cuda')}\ntriton {version('triton')}\ncupy {cupy.__version__}"
    (HERE / "recorded_with.txt").write_text(f"{gpu}\n{versions}\n", "utf-8")
    return 0 if all(ran) else 1


if __name__ == "__main__":
    sys.exit(main())
