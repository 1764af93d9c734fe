import ipaddress
import socket
from functools import partial

import psutil
import pytest
from batch_kit import OPTIONS, StrokePainter, mortal_painter, price_table, use_child_path, visible_files

from flux_core import FluxError, Pipeline
from flux_core.batch import cluster, plan_batch, run_batch, run_on_ray
from flux_core.batch.ray_session import ray_session


@pytest.fixture(scope="class")
def own_ray():
    """One Ray for the class, started as the product starts it."""
    others = set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:
        use_child_path(patch)
        with ray_session(None):
            yield lambda: set(psutil.Process().children(recursive=True)) - others


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    plan = plan_batch(price_table(tmp_path, 1), tmp_path / "out", OPTIONS)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{silent.getsockname()[1]}", "no-port"):
            with pytest.raises(FluxError, match="Cannot join Ray"):
                run_on_ray(plan, Pipeline.demo, 1, address)


@pytest.mark.usefixtures("own_ray")
class TestOnRay:
    def test_ray_listens_on_loopback_only_and_has_no_dashboard(self, own_ray):
        processes = [process for process in own_ray() if process.is_running()]
        sockets = [s for process in [psutil.Process(), *processes] for s in process.net_connections()]
        hosts = {s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == psutil.CONN_LISTEN}
        assert hosts
        assert all(ipaddress.ip_address(host).is_loopback for host in hosts)
        assert not any(word.endswith("dashboard.py") for process in processes for word in process.cmdline())

    def test_two_workers_give_the_files_of_one_process(self, tmp_path):
        table = price_table(tmp_path, 3)
        run_batch(plan_batch(table, tmp_path / "one", OPTIONS), Pipeline.demo())
        assert not run_on_ray(plan_batch(table, tmp_path / "two", OPTIONS), Pipeline.demo, 2).failed
        assert visible_files(tmp_path / "two") == visible_files(tmp_path / "one")

    def test_also_when_one_is_killed(self, tmp_path):
        table, died, heard = price_table(tmp_path, 24), tmp_path / "died", []
        run_batch(plan_batch(table, tmp_path / "one", OPTIONS), StrokePainter())
        plan = plan_batch(table, tmp_path / "two", OPTIONS)
        run_on_ray(plan, partial(mortal_painter, "1003", died), 2, None, lambda *counts: heard.append(counts))
        assert died.exists()
        assert heard[-1] == (24, 24)
        assert visible_files(tmp_path / "two") == visible_files(tmp_path / "one")

    def test_a_picture_that_kills_every_worker_fails_alone(self, tmp_path, monkeypatch):
        monkeypatch.setattr(cluster, "MOST_DEATHS", 2)
        plan = plan_batch(price_table(tmp_path, 4), tmp_path / "out", OPTIONS)
        result = run_on_ray(plan, partial(mortal_painter, "1000"), 1)
        assert [outcome.status for outcome in result.outcomes] == ["failed", "right", "right", "right"]

    def test_a_refusal_in_a_worker_arrives_as_it_was_worded(self, tmp_path):
        plan = plan_batch(price_table(tmp_path, 1), tmp_path / "out", OPTIONS)
        load = partial(Pipeline.load, tmp_path / "absent.safetensors", tmp_path / "absent.safetensors")
        with pytest.raises(FluxError) as here:
            load()
        with pytest.raises(FluxError) as there:
            run_on_ray(plan, load, 1)
        assert str(there.value) == str(here.value)
