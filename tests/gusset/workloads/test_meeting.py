"""Nodes wait for each other before any rank starts."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from gusset.model.workloads import workload as workloads
from gusset.model.workloads.checks import Checks
from gusset.workloads.launchers.interface import Job, unique_name


@pytest.fixture
def start(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        ports = [1, 2, unused.getsockname()[1]]
    name = unique_name("toy:w")

    def start(node, patience=60, run=name):
        cluster = workloads.KubernetesCluster("toy:c", "cpu", "test", patience)
        command = ("sh", "-c", "touch $GUSSET_OUTPUT/started")
        shape = workloads.Shape("cpu", 3, 0)
        job = Job(run, workloads.Workload("toy:w", shape, command, Checks(), cluster=cluster), {})
        _, *arguments = job.agent(str(tmp_path), {"NODE": 1}, ports)
        variables = {"NODE": str(node), "GUSSET_COORDINATOR": "127.0.0.1", "PATH": os.defpath}
        agent = subprocess.Popen(
            [sys.executable, *arguments], env=variables, stderr=subprocess.PIPE, text=True
        )
        started.enter_context(agent)
        started.callback(agent.kill)
        return agent

    with ExitStack() as started:
        yield start


@pytest.mark.parametrize("late", [0, 2])
def test_no_rank_starts_until_the_last_node_has(start, tmp_path, late):
    early = [start(node) for node in range(3) if node != late]
    start(2, run=unique_name("toy:another"))
    time.sleep(1.5)
    assert not list(tmp_path.glob("*/started"))
    assert [agent.wait(60) for agent in (start(late), *early)] == [0, 0, 0]
    assert len(list(tmp_path.glob("*/started"))) == 3


def test_a_node_that_never_comes_is_named(start):
    start(1)
    assert "did not meet within 4 s: node 2 has not reached" in start(0, 4).communicate()[1]
    assert "cannot reach the first node" in start(2, 1).communicate()[1]


@pytest.mark.parametrize("node", [0, 1])
def test_a_waiting_node_stops_when_it_is_told_to(start, tmp_path, node):
    agent = start(node)
    (tmp_path / "stop").touch()
    assert agent.wait(30) == 143
