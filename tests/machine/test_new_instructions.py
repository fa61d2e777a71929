"""An instruction is one function. Everything else learns about it from what it declares."""

import re
from pathlib import Path

import numpy as np
import pytest

import gpusim
from gpusim.machine import addressing, syntax
from gpusim.machine.frames import LaneGroup, LaneGroups
from gpusim.machine.lanes import pack
from gpusim.machine.syntax import instruction
from gpusim.machine.waiting import WaitCondition
from gpusim.ptx.effects import Control, Effects, ExecutionUnit
from tests.helpers import kinds, ptx_kernel, run_ptx


@pytest.fixture(scope="module", autouse=True)
def invented():
    # The data comes first, unlike in any real store: nothing may guess from the order of the operands.
    @instruction("poke.T value, [at]", Effects(ExecutionUnit.LOAD_STORE, stores_to="at", stored="value"), T="u32")
    def poke(step, value, at):
        addressing.store(step, at, pack([value], value.dtype))

    @instruction("sneak.T [at]", Effects(ExecutionUnit.LOAD_STORE, uses_hidden_state=True), T="u32")
    def sneak(step, at):
        addressing.store(step, at, np.zeros((1, 1, 1), np.uint32))

    @instruction("await_exits", Effects(ExecutionUnit.CONTROL, control=Control.SYNCHRONISE))
    def await_exits(step):
        step.batch.report_control(step)
        step.batch.scheduler.condition(OthersHaveExited).groups.add(LaneGroup(step.frame, step.op.index, step.mask))

    yield
    for opcode in ("poke", "sneak", "await_exits"):
        del syntax.TABLE[opcode]


class OthersHaveExited(WaitCondition):
    def __init__(self, scheduler):
        super().__init__(scheduler)
        self.groups = LaneGroups()

    def waiting(self):
        return list(self.groups.values())

    def describe(self, group):
        return "waiting for the others to exit"

    def release(self):
        for group in self.waiting():
            if not (self.batch.live & ~group.mask).any():
                del self.groups[group.position]
                self.scheduler.resume(group.frame, group.pc + 1, group.mask)


def launch(folder, body):
    return ptx_kernel(folder, body)[1, 32].bind(np.zeros(32, np.int32))


def test_it_stores(tmp_path):
    assert run_ptx(tmp_path, "add.u32 %r1, %t, 5; poke.u32 %r1, [%at];", 3).tolist() == [5, 6, 7]


def test_the_race_check_sees_it(tmp_path):
    assert kinds(launch(tmp_path, "poke.u32 %t, [%at];")) == []
    assert kinds(launch(tmp_path, "poke.u32 %t, [%out];")) == ["race"]
    assert kinds(launch(tmp_path, "ld.global.u32 %r1, [%out]; add.u32 %r1, %r1, %t; poke.u32 %r1, [%at];")) == ["race"]


def test_the_check_for_undefined_values_sees_it(tmp_path):
    assert kinds(launch(tmp_path, "poke.u32 %r1, [%at];")) == ["undefined-value"]


def test_the_counters_see_it(tmp_path):
    totals = gpusim.profile(launch(tmp_path, "poke.u32 %t, [%at];")).totals
    assert (totals["global_store_requests"], totals["global_store_sectors"], totals["global_bytes"]) == (1, 4, 128)


def test_the_stepper_and_why_see_it(tmp_path):
    poking = launch(tmp_path, "add.u32 %r1, %t, 5;\npoke.u32 %r1, [%at];")
    assert "All 32 lanes write out[0] to out[31] (4 sectors)." in [step.summary for step in gpusim.trace(poking)]
    explanation = gpusim.why(poking, "out[3]")
    assert (explanation.value, explanation.inputs) == (8, ["%tid.x"])


def test_one_that_hides_its_store_is_caught(tmp_path):
    with pytest.raises(AssertionError, match="must declare"):
        run_ptx(tmp_path, "sneak.u32 [%at];")


def test_a_new_kind_of_wait_is_scheduled_and_can_deadlock(tmp_path):
    last = """setp.eq.u32 %p1, %t, 0; @!%p1 bra OTHERS; await_exits;
        ld.global.u32 %r1, [%at+4]; st.global.u32 [%at], %r1; ret; OTHERS:"""
    with gpusim.options(check=False):
        assert run_ptx(tmp_path, f"{last} st.global.u32 [%at], 7;", 2).tolist() == [7, 7]
    [finding] = gpusim.check(launch(tmp_path, f"{last} bar.sync 0;"))
    assert finding.labels[0].text == "thread 0: waiting for the others to exit"


@pytest.mark.parametrize("package", ["analysis", "views", "ptx", "runtime"])
def test_nothing_tests_an_opcodes_name(package):
    test = re.compile(r"\.(opcode|spelling)( (==|!=|in|not in) |\.startswith)| in [\w.]*(?<!type)\.spelling")
    files = (Path(gpusim.__file__).parent / package).glob("*.py")
    assert [file.name for file in files if test.search(file.read_text(encoding="utf-8"))] == []
