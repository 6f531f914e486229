import os
import sys
from pathlib import Path

import pytest
from ranks import PATIENCE, run

HERE = Path(__file__).parent


@pytest.fixture
def program(tmp_path):
    def run_program(name, timeout=PATIENCE):
        command = [sys.executable, HERE / "node_programs.py", name, tmp_path]
        path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
        return run(command, timeout=timeout, PYTHONPATH=path)

    return run_program


def test_96_nodes_and_a_sampler_that_start_one_by_one(program):
    assert "Traceback" not in program("staggered_crowd", 3 * PATIENCE)


def test_a_child_delivers_after_its_function_has_returned(program):
    assert program("flush_at_exit") == ""


def test_a_killed_node_ends_the_others(program):
    output = program("killed_node")
    said = dict(line.split(" says: ") for line in output.splitlines() if " says: " in line)
    assert said["1"].startswith("node 2 ") and "BYE" not in said["1"]
    assert said["0"].startswith("node 1 has ended without saying BYE")


def test_an_exception_in_one_node_ends_the_others(program):
    output = program("raising_node")
    assert "1 says: node 2 has ended without saying BYE" in output
    assert "0 says: node 1 has ended without saying BYE" in output


def test_after_ctrl_c_a_node_does_not_wait_for_the_meeting(program):
    assert "KeyboardInterrupt" in program("ctrl_c_before_the_others_come")


def test_a_child_that_has_crashed_does_not_wait_for_the_meeting(program):
    assert "ZeroDivisionError" in program("crash_before_the_others_come")


def test_a_forked_worker_leaves_the_transport_alone(program):
    assert "inherited through a fork" in program("forked_worker")
