"""Programs that crash, fork, hang or take too much, and computers that are short of something."""

import errno
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

import pytest

from gpusim.cli import slow_launches
from gpusim.diagnostics import InputError
from gpusim.gpus import GPUS
from gpusim.programs import builds, compiler, fatbin, serving
from gpusim.runtime import computer_memory

pytestmark = pytest.mark.slow
resource = pytest.importorskip("resource")
ROOT = Path(__file__).parents[2]
BEHAVIOURS = Path(__file__).with_name("behaviours.cu")


def line_with(text):
    return next(n for n, line in enumerate(BEHAVIOURS.read_text().split("\n"), 1) if text in line)


def processes_of(session):
    """The names of those that have not ended."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        try:
            start, _, rest = status.read_text().rpartition(")")
        except OSError:
            continue
        state, _, _, its_session, *_ = rest.split()
        if int(its_session) == session and state != "Z":
            found.append(start.partition("(")[2])
    return found


@pytest.fixture
def started(environment, tmp_path, ctrl_c_works):
    """Starts gpusim in a session of its own, and sees afterwards that it has left nothing."""

    @contextmanager
    def start(*words, **options):
        (temporary := tmp_path / "temporary").mkdir(exist_ok=True)
        with subprocess.Popen(
            [sys.executable, "-m", "gpusim", *map(str, words)],
            env=environment | {"TMPDIR": str(temporary)},
            text=True,
            start_new_session=True,
            **{"cwd": ROOT, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        ) as process:
            try:
                yield process
            finally:
                process.kill()
        deadline = time.monotonic() + 5
        while left := processes_of(process.pid):
            assert time.monotonic() < deadline, left
            time.sleep(0.05)
        assert list(temporary.iterdir()) == []

    return start


@pytest.mark.parametrize(
    ("behaviour", "sent", "status", "words"),
    [
        ("spin", signal.SIGINT, 130, "error[interrupted]"),
        ("spin", signal.SIGTERM, 143, "error[interrupted]"),
        ("spin", signal.SIGKILL, -9, ""),
        ("crash", None, 139, "error[crash]"),
        ("exit", None, 3, ""),
        ("child-awaited", signal.SIGTERM, 143, "this was its last call of CUDA"),
        ("child-awaited", signal.SIGKILL, -9, ""),
        pytest.param("child", None, 0, "processes that the program forked were stopped"),
        pytest.param("abandon", None, 0, "a launch that was still running"),
    ],
)
def test_nothing_is_left_behind(started, build_cache, behaviour, sent, status, words):
    with started("run", BEHAVIOURS, "--", behaviour) as process:
        assert process.stdout.readline() == "started\n"
        if sent:
            (os.killpg if sent == signal.SIGINT else os.kill)(process.pid, sent)
        said = process.communicate(timeout=20)[1]
    assert (process.returncode, words in said, "Traceback" in said) == (status, True, False), said
    assert list(build_cache.glob("programs/*.tmp")) == []


@pytest.mark.parametrize(
    ("behaviour", "status", "message", "line"),
    [
        ("crash", 139, "segmentation fault, at a null pointer", '"crash"'),
        ("abort", 134, "aborts", '"abort"'),
        ("throw", 134, "aborts", '"throw"'),
        ("recurse", 139, "overflows its stack", "recurse"),
        ("recurse-in-thread", 139, "segmentation fault", None),
        *[("divide", 136, "arithmetic error", '"divide"')] * (os.uname().machine == "x86_64"),  # Arm gives 0.
    ],
)
def test_a_crash_is_a_finding(in_process, behaviour, status, message, line):
    ran = in_process("check", BEHAVIOURS, "--json", "--", behaviour)
    [finding] = json.loads(ran.stdout)["findings"]
    assert (ran.returncode, finding["kind"], message in finding["message"]) == (status, "crash", True)
    lines = [BEHAVIOURS.read_text().split("\n")[place["line"] - 1] for place in finding["places"]]
    assert [line in text or "frame" in text for text in lines] == [True] * bool(line)


@pytest.mark.parametrize(
    ("behaviour", "status", "printed", "words"),
    [
        ("killed", 137, "", "Not checked: the rest of the program"),
        ("fork", 1, "initialization error\n", "a forked process calls CUDA"),
        ("fork-first", 2, "", "CUDA in a forked process is not modelled"),
        ("brief-child", 0, "last words\n", "No findings"),
        ("await-host", 1, "", "it cannot wait for the host"),
        ("refused", 2, "", "error[unsupported]: `discard.global.L2` is not modelled"),
    ],
)
def test_what_did_not_run_is_said(in_process, behaviour, status, printed, words):
    ran = in_process("check", BEHAVIOURS, "--", behaviour)
    assert (ran.returncode, ran.stdout, words in ran.stderr) == (status, f"started\n{printed}", True), ran.stderr


def test_a_kernel_that_prints_without_end_says_where_it_is(in_process, monkeypatch, ctrl_c_works):
    def say_and_interrupt(text, file):
        file.write(text)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(slow_launches, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(slow_launches, "print", say_and_interrupt, raising=False)
    monkeypatch.setattr(slow_launches.SlowLaunches, "on_batch_start", only_for("chatter"))
    said = in_process("run", BEHAVIOURS, "--", "chatter").stderr
    assert "`chatter` is still running" in said
    assert f"now at behaviours.cu:{line_with('void chatter')}" in said
    assert "the last being: trip " in said


def only_for(kernel, watch=slow_launches.SlowLaunches.on_batch_start):
    """On a busy computer, other kernels could seem slow too."""
    return lambda self, batch: watch(self, batch) if batch.run.job.name == kernel else None


def test_a_program_that_prints_without_end_stops_when_nobody_reads(started):
    with started("run", BEHAVIOURS, "--", "print") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(20) == 141


@pytest.fixture
def spare_memory(monkeypatch, tmp_path):
    """Sets the MiB that the computer says it has."""
    monkeypatch.setattr(computer_memory, "MEMORY_INFO", file := tmp_path / "meminfo")
    monkeypatch.setattr(computer_memory, "CONTAINER", tmp_path)

    def set_to(mebibytes):
        (draft := tmp_path / "draft").write_text(f"MemAvailable: {1024 * mebibytes} kB\nSwapFree: 0 kB\n")
        draft.replace(file)

    return set_to


def test_a_containers_limit_counts_too(spare_memory, tmp_path):
    spare_memory(1000)
    (tmp_path / "memory.stat").write_text("anon 300\nfile 5000\nshmem 200\n")
    for limit, expected in (("max\n", 1000 << 20), ("9000\n", 8500)):
        (tmp_path / "memory.max").write_text(limit)
        assert computer_memory.spare_bytes() == expected


@pytest.mark.parametrize(
    ("behaviour", "size", "status", "words"),
    [
        ("fill", 200, 2, "MiB more memory, but this computer has only 100 to spare"),
        ("fill", 1, 0, "No findings"),
        ("large", 200, 0, "a copy of the launch's arrays needs 400 MiB"),
        ("large", 1 << 20, 1, "are asked for, but only"),
    ],
)
def test_memory_that_the_computer_lacks_is_not_touched(in_process, spare_memory, behaviour, size, status, words):
    spare_memory(100)
    ran = in_process("check", BEHAVIOURS, "--", behaviour, size)
    assert (ran.returncode, words in ran.stderr) == (status, True), ran.stderr


def test_a_program_is_stopped_before_memory_runs_out(in_process, spare_memory, monkeypatch):
    spare_memory(1000)
    monkeypatch.setattr(slow_launches.SlowLaunches, "on_batch_start", lambda *_: spare_memory(100))
    ran = in_process("run", BEHAVIOURS, "--", "spin")
    assert (ran.returncode, "memory is nearly full" in ran.stderr) == (2, True)


def limited(nbytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, nbytes))}


@pytest.mark.parametrize(("limit", "flags", "status"), [(10**7, [], 0), (10**5, [], 2), (10**5, ["-DUNBUILT"], 2)])
def test_a_limit_on_file_sizes_is_kept_to_or_named(started, in_process, limit, flags, status):
    in_process("run", BEHAVIOURS, "--", "fine")
    with started("run", BEHAVIOURS, *flags, "--", "fine", **limited(limit)) as process:
        said = process.communicate()[1]
    assert (process.returncode, "raise `ulimit -f`" in said) == (status, bool(status)), said


def test_closed_streams_and_output_that_does_not_fit(started, tmp_path):
    with (tmp_path / "out").open("w") as file, started("list", stdout=file, **limited(100)) as process:
        assert "File too large" in process.communicate()[1]
    assert process.returncode == 2
    with started("run", BEHAVIOURS, "--", "fine", preexec_fn=lambda: [os.close(n) for n in range(3)]) as process:
        assert process.wait() == 0


def test_a_build_that_fails_on_a_full_disk_says_so(in_process, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(4096))
    monkeypatch.setattr(compiler.toolchain, "run", lambda *_: (False, os.strerror(errno.EINVAL)))
    (tmp_path / "a.cpp").write_text("int main() {}")
    ran = in_process("run", tmp_path / "a.cpp")
    assert (ran.returncode, "has only 4,096 bytes free" in ran.stderr) == (2, True)


def test_a_killed_build_stops_its_compilers_and_a_later_one_clears_up(started, tmp_path, build_cache, monkeypatch):
    os.mkfifo(tmp_path / "never.h")  # The compiler waits for ever to read it.
    (tmp_path / "a.cu").write_text('#include "never.h"\nint main() {}\n')
    with started("nvcc", tmp_path / "a.cu", cwd=tmp_path) as process:
        while process.poll() is None and "cc1plus" not in processes_of(process.pid):
            time.sleep(0.05)
    [abandoned] = build_cache.glob("programs/*.tmp")
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(build_cache))
    os.utime(abandoned, (0, 0))
    with compiler.scratch_folder() as running, compiler.scratch_folder():
        assert (abandoned.exists(), running.exists()) == (False, True)


def test_two_runs_at_once_in_a_folder_with_spaces_and_accents(started, environment, tmp_path):
    (folder := tmp_path / "l'été, à 2").mkdir()
    environment["GPUSIM_CACHE_DIR"] = str(tmp_path / "mon caché")
    (folder / "tête.h").write_text("__global__ void k(int* x) {\n    x[0] = threadIdx.x;\n}\n", "utf-8")
    (folder / "un é.cu").write_text(
        '#include "tête.h"\nint main() { int* x; cudaMalloc(&x, 4); k<<<1, 2>>>(x); }\n', "utf-8"
    )
    with started("check", "un é.cu", cwd=folder) as first, started("check", "un é.cu", cwd=folder) as second:
        said = [process.communicate()[1] for process in (first, second)]
    assert said[0] == said[1]
    assert "--> tête.h:2" in said[0]
    assert list(tmp_path.glob("mon caché/**/*.tmp")) == []


@pytest.mark.parametrize(
    ("source", "cache", "words"),
    [("a,b.cu", "c", "with , in it; rename"), ("\udce9.cu", "c", "UTF-8"), ("a.cu", "c,d", "GPUSIM_CACHE_DIR")],
)
def test_a_path_that_nvcc_would_misread_is_refused(in_process, monkeypatch, tmp_path, source, cache, words):
    monkeypatch.setenv("GPUSIM_CACHE_DIR", str(tmp_path / cache))
    (tmp_path / source).write_text("int main() {}")
    ran = in_process("run", tmp_path / source)
    assert (ran.returncode, words in ran.stderr) == (2, True)


@pytest.fixture
def executable(in_process):
    return builds.build([str(BEHAVIOURS)], [], GPUS["h100"])


def test_a_damaged_executable_in_the_cache_is_out_of_date(executable):
    file = Path(executable.path)
    assert executable.is_current
    try:
        file.write_bytes((whole := file.read_bytes())[:-1])
        assert not executable.is_current
    finally:
        file.write_bytes(whole)


def test_a_mutated_fat_binary_is_read_or_refused(executable):
    whole = Path(executable.path).read_bytes()
    start = whole.index(struct.pack("<I", 0xBA55ED50))
    binary, outcomes = whole[start : start + fatbin.size_of(whole[start:])], set()
    for seed in range(300):
        r, mutated = random.Random(seed), bytearray(binary)
        mutated[r.randrange(40)] = r.choice([0, 255, r.randrange(256)])
        try:
            outcomes.add(len(list(fatbin.all_ptx_in(bytes(mutated[: r.choice([None, r.randrange(40)])])))))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {0, 1, "refused"}


@pytest.mark.parametrize(
    ("mark", "damage", "words"),
    [
        (struct.pack("<IHH", 0xBA55ED50, 1, 16), struct.pack("<IHHI", 0xBA55ED50, 1, 16, 1 << 29), "is damaged"),
        (b".address_size", b".address\0", "is whole"),
    ],
)
def test_a_program_with_damaged_device_code_is_refused(executable, tmp_path, mark, damage, words):
    whole = Path(executable.path).read_bytes()
    start = whole.index(mark)
    (file := tmp_path / "damaged").write_bytes(whole[:start] + damage + whole[start + len(damage) :])
    file.chmod(0o755)
    with pytest.raises(InputError, match=words):
        serving.run(serving.Invocation(str(file), "damaged", ["fine"]), GPUS["h100"], print)
