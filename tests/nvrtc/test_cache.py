import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpusim
from gpusim import cache
from gpusim.nvrtc import compiler

STORE = '#include "value.h"\n__global__ void store(int* x) { *x = VALUE; }'


def test_round_trip():
    assert cache.read(["key"]) is None
    cache.write(["key"], {"ptx": "é"})
    assert cache.read(["key"]) == {"ptx": "é"}


@pytest.mark.parametrize(
    "damage", [lambda d: d[:20], lambda d: b"\xff", lambda d: b"[]", lambda d: d.replace(b"mul", b"add")]
)
def test_a_damaged_entry_is_a_miss(cache_dir, damage):
    cache.write("key", "mul")
    (entry,) = cache_dir.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.read("key") is None


def test_a_folder_that_cannot_be_made_is_no_error(cache_dir):
    cache_dir.write_text("a file")
    cache.write("key", 1)
    assert cache.read("key") is None


def test_concurrent_writers_never_show_half_an_entry(cache_dir):
    value = "x" * 200_000
    cache.write("key", value)

    def write_and_read(_):
        cache.write("key", value)
        return cache.read("key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(20))) <= {value, None}  # Windows may refuse a read during a rename.
    assert len(list(cache_dir.iterdir())) == 1


def test_a_second_load_does_not_compile(load, write, monkeypatch):
    write("#define VALUE 1", "value.h")
    load(STORE)
    monkeypatch.delattr(compiler, "_run")
    assert list(load(STORE)) == ["store"]


def test_a_changed_header_is_compiled_again(load, write):
    x = np.zeros(1, np.int32)
    for value in (1, 2):
        write(f"#define VALUE {value}", "value.h")
        load(STORE)["store"][1, 1](x)
        assert x[0] == value


@pytest.mark.parametrize(
    ("platform", "advice"), [("linux", r'pip install "gpusim\[cuda\]"'), ("darwin", r"\.ptx files work")]
)
def test_without_nvrtc_the_message_says_what_to_do(write, monkeypatch, platform, advice):
    monkeypatch.setattr(compiler, "available", lambda: False)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(gpusim.InputError, match=advice):
        gpusim.load(write(""))
