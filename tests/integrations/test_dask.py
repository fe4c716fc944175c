import os
import signal
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import ruledsl
from ruledsl.integrations import dask

VOTES = (Path(__file__).parents[2] / "examples/votes.csv").read_text().splitlines(keepends=True)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes on loopback."""
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path_factory.mktemp("dask")),
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def parts(write):
    for part, start in enumerate(range(1, len(VOTES), 110)):
        write(f"parts/{part}.csv", VOTES[0] + "".join(VOTES[start : start + 110]))
    return "parts"


def rules(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


@pytest.mark.parametrize("options", [["--top", 10], ["--target", "Class"]], ids=["top", "target"])
def test_learning_gives_the_rules_of_a_local_run(run, write, client, parts, options):
    local = run("learn", write("votes.csv", "".join(VOTES)), *options)
    spread = run("learn", parts, *options, "--scheduler", client.scheduler.address)
    assert len(rules(local.stdout)) > 3
    assert rules(spread.stdout) == rules(local.stdout)


def test_rows_are_scored_in_order(run, write, client, parts):
    votes = write("votes.csv", "".join(VOTES))
    run("learn", votes, "--target", "Class", "-o", "votes.rules")
    infer = "infer", "votes.rules", "--query", "Class", "--data"
    spread = run(*infer, parts, "--scheduler", client.scheduler.address)
    assert len(spread.stdout.splitlines()) == len(VOTES)
    assert spread.stdout == run(*infer, votes).stdout


def test_a_fault_on_a_worker_is_a_diagnostic(run, write, client, parts):
    write("parts/9.csv", "".join(VOTES[:5]) + "y,n\n")
    result = run("learn", parts, "--scheduler", client.scheduler.address)
    assert result.exit_code == 1
    assert "9.csv:6:1: error[ragged-row]" in result.stderr


def test_a_worker_that_dies_in_mid_run_changes_nothing(client, parts, monkeypatch):
    fetch, fetched, killed = dask._result, [], []

    def fetch_and_kill(future):
        fetched.append(fetch(future))
        if len(fetched) == 14:  # the parts are coded, and the search has begun
            [holder, *_] = client.who_has([future])[future.key]
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)
        return fetched[-1]

    monkeypatch.setattr(dask, "_result", fetch_and_kill)
    spread = ruledsl.learn(parts, top=10, workers=dask.on(client))
    assert killed
    assert len(fetched) > 16
    assert rules(spread.to_text()) == rules(ruledsl.learn(parts, top=10).to_text())


def test_a_scheduler_that_has_gone(run, parts, monkeypatch):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as idle:
        monkeypatch.setattr(dask, "TIMEOUT", 0.3)
        address = idle.scheduler_address
        assert "has no workers" in run("learn", parts, "--scheduler", address).stderr
    result = run("learn", parts, "--scheduler", address)
    assert result.exit_code == 1
    assert "no Dask scheduler answers" in result.stderr
