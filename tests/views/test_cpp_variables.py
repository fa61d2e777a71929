"""Stepping C++: lines, variables and calls, against values that are worked out here."""

import math
import re
from functools import cache

import numpy as np
import pytest

import gpusim
from tests.views.driving import HERE, at, module, needs_nvrtc, screen, stepper, typed

pytestmark = needs_nvrtc
LANES = np.arange(32)
X = np.random.RandomState(0).randn(33).astype(np.float32)


@cache
def kinds():
    return module("locals.cu")["kinds"][1, 32].bind(X, np.zeros(32, np.float32), 10)


@cache
def kinds_trace():
    return gpusim.trace(kinds())


@cache
def paths_trace():
    return gpusim.trace(module("locals.cu")["paths"][1, 32].bind(np.zeros(32, np.int32)))


@pytest.mark.parametrize(
    ("name", "type", "expected"),
    [
        ("n", "int", np.full(32, 10, np.int32)),
        ("three", "const int", np.full(32, 3, np.int32)),
        ("total", "int", np.full(32, 7, np.int32)),
        ("letter", "char", -LANES.astype(np.int8)),
        ("wrapped", "unsigned short", (-LANES).astype(np.uint16)),
        ("wide", "long long", -(2**40) * LANES.astype(np.int64)),
        ("third", "double", X[:32].astype(np.float64) / 3),
        ("narrow", "half", X[:32].astype(np.float16)),
        ("first", "bool", LANES < 5),
        ("middle", "bool", (LANES > 2) & (LANES < 20)),
        ("vector.x", "float4", X[:32]),
        ("vector.w", "float4", LANES.astype(np.float32)),
        ("point.n", "Point", LANES.astype(np.int32) + 10),
        ("flags.low", "Flags", (LANES.astype(np.int32) + 4) % 8 - 4),
        ("flags.high", "Flags", LANES.astype(np.uint32)),
        ("pair[1]", "float[2]", X[1] * X[1] + X[:32]),
        ("calls", "int", np.full(32, 2, np.int32)),
        ("product", "int", np.array([math.factorial(i % 4 + 1) for i in LANES], np.int32)),
    ],
)
def test_every_kind_of_variable_has_its_type_and_its_bits(name, type, expected):
    last = at(kinds_trace(), "mine =")[-1]
    assert last.types[re.match(r"\w+", name)[0]] == type
    assert last.variables[name].tobytes() == expected.tobytes()


def test_a_reference_stands_for_its_element():
    assert at(kinds_trace(), "mine =")[-1].variables["mine"].tobytes() == kinds().run()["out"].tobytes()


def test_a_variable_is_in_scope_from_its_declaration_to_its_closing_brace():
    trace = kinds_trace()
    assert list(at(trace, "int i =")[0].types) == ["x", "out", "n", "total", "i"]
    assert [step.variables["k"][0] for step in at(trace, "for (int k")] == [0, 1, 2]
    assert "k" not in at(trace, "int product")[0].types
    assert list(at(trace, "float product")[0].types) == ["v", "product"]
    assert "pair[1]" not in at(trace, "pair[k]")[1].variables  # It has been declared, but not written.


def test_the_call_stack_has_inlined_and_recursive_calls_but_no_library():
    trace = kinds_trace()
    assert [name for name, _ in at(trace, "float product")[0].stack] == ["square", "shifted", "kinds"]
    assert [line for _, line in at(trace, "float product")[0].stack] == [15, 20, 54]
    assert max(len(step.stack) for step in at(trace, "return result")) == 5
    assert {step.file for step in trace} == {str(HERE / "locals.cu")}
    assert len(at(trace, "mine =")) == 1


def test_stepping_into_over_and_out_of_a_function():
    app = stepper(kinds())

    def function_after(*keys):
        screen(app, *keys)
        return app.cursor.moment.stack[0].function, app.cursor.moment.place.line

    assert function_after(*typed("l", "54"), "right") == ("shifted", 19)
    assert function_after("right", "right") == ("square", 15)
    assert "locals.cu:15 in square  called from locals.cu:20 < locals.cu:54" in screen(app)
    assert function_after("u") == ("shifted", 20)
    assert function_after("u") == ("kinds", 54)
    assert [function_after(key) for key in "]]]["] == [("kinds", line) for line in (53, 54, 54, 54)]


def test_the_scope_screen_shows_each_caller_with_its_own_variables():
    shown = screen(stepper(kinds()), "down", *typed("l", "21"), "s", size=(100, 60))
    for text in ("#0 shifted", "int& calls = 1", "#1 kinds called from locals.cu:54", "const float* next = &x[2]"):
        assert text in shown
    assert "Colour colour = GREEN" in shown
    assert "bool first = true" in shown
    assert "Flags flags = {low=1, high=1}" in shown


def paths_in_python(i):
    """What one thread's variables are after each line of `paths` that assigns to one."""
    a, b, odd = 1, i, i % 2 == 1
    for k in range(3):
        old = a
        yield "a = b", {"old": old, "a": (a := b), "k": k}
        yield "b = old", {"a": a, "b": (b := old), "odd": odd}
        if k == i:
            continue
        yield "odd = !odd", {"odd": (odd := not odd)}
        if i == 13 and k == 1:
            yield "a = -5", {"a": (a := -5)}
            break
    yield "int c =", {"a": a, "b": b, "odd": odd, "c": (c := a if i % 2 else b)}
    yield "c = i % 3", {"c": (c := c if i % 3 else 9)}
    if i != 7:
        yield "out[i] = a + b", {"a": a, "b": b, "c": c, "odd": odd, "dead": 4}


@pytest.mark.parametrize("lane", [0, 1, 2, 7, 9, 13])
def test_each_lane_has_the_values_of_its_own_path(lane):
    steps = iter(step for step in paths_trace() if step.lanes[lane] == "active")
    for text, expected in paths_in_python(lane):
        step = next(step for step in steps if step.source.startswith(text))
        assert {name: step.variables[name][lane] for name in expected} == expected, text


def test_a_value_that_the_compiler_dropped_is_not_shown_stale():
    step = at(paths_trace(), "out[i] += 1")[0]
    assert "dead" in step.types
    assert "dead" not in step.variables or step.variables["dead"][5] == 6


def test_an_inner_variable_hides_an_outer_one():
    assert at(paths_trace(), "out[threadIdx.x]")[0].variables["i"][0] == 50


def test_a_lane_that_skips_a_block_does_not_keep_its_variables_from_the_trip_before():
    assert at(paths_trace(), "int old")[2].variables["old"].mask.tolist() == (LANES == 13).tolist()


def test_branches_are_told_by_where_the_lanes_go():
    trace = paths_trace()
    text = "The warp diverges: lane 13 continues to line 72, while lanes 0, 2-12, 14-31 jump to line 65."
    assert at(trace, "if (i == 13")[1].summary == text
    assert at(trace, "break")[0].summary == "Lane 13 jumps to line 76."


def test_a_reduction_in_a_device_function_is_followed_through_its_calls():
    x = np.arange(64, dtype=np.float32)
    trace = gpusim.trace(module("locals.cu")["reduce"][1, 64, 0, 256].bind(x, np.zeros(1, np.float32)))
    rounds = [step for step in trace if step.shuffle_sources]
    assert [re.search(r"covers (\d+)", step.summary)[1] for step in rounds] == ["2", "4", "8", "16", "32"]
    assert at(trace, "float total")[-1].variables["total"].tolist() == [x.sum()] * 32


def test_a_fault_in_a_library_function_is_on_the_line_that_calls_it():
    shown = screen(stepper(module("locals.cu")["reduce"][1, 64, 0, 256].bind(np.ones(64, np.float32), None)))
    assert re.search(r"▶ *110! +if \(t == 0\) atomicAdd", shown)


def test_the_debug_build_gives_an_h100s_bits():
    """They differ from the optimised build's, which fuses products into sums."""
    file = HERE.parent / "hardware" / "debug.cu"
    recorded, built = np.load(file.with_suffix(".npz")), gpusim.load(file, debug=True)
    for name in built:
        out = built[name][1, 256].bind(recorded["a"], recorded["b"], np.zeros(256, np.float32)).run()["out"]
        assert out.tobytes() == recorded[name].tobytes(), name
    assert sum(recorded[name].tobytes() != recorded[f"optimised_{name}"].tobytes() for name in built) == 8


def test_a_ptx_file_that_was_built_with_debug_information_has_its_variables(tmp_path):
    launch = gpusim.load(HERE / "tiled.cu", debug=True)["matmul"][1, (8, 8)].bind(*np.ones((3, 64), np.float32), 8)
    text = re.sub(r'(\.file\s+1 )".*"', lambda found: f'{found[1]}"{(HERE / "tiled.cu").as_posix()}"', launch.ptx)
    (file := tmp_path / "tiled.ptx").write_text(text, encoding="utf-8")
    trace = gpusim.trace(gpusim.load(file)["matmul"][1, (8, 8)].bind(*np.ones((3, 64), np.float32), 8))
    assert at(trace, "C[row")[0].variables["acc"].tolist() == [8] * 32


@pytest.mark.parametrize(
    ("statement", "kinds"), [("padded.d = 2;", []), ("float f; if (n) f = 1; padded.d = f;", ["undefined-value"])]
)
def test_checking_a_debug_build_reports_unset_variables_but_not_padding(tmp_path, statement, kinds):
    (file := tmp_path / "k.cu").write_text(
        "struct Padded { char c; double d; };\n"
        f"__global__ void k(Padded* out, double* d, int n) {{\nPadded padded; padded.c = 1; {statement}\n"
        "*out = padded;\n*d = padded.d; }",
        encoding="utf-8",
    )
    launch = gpusim.load(file, debug=True)["k"][1, 1].bind(np.zeros(16, np.uint8), np.zeros(1), 0)
    assert [finding.kind for finding in gpusim.check(launch)] == kinds
