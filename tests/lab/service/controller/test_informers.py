"""The watcher looks only where something has changed or is due, and misses nothing when its watches fail."""

import re
import signal
from contextlib import ExitStack, closing

import pytest
import yaml

from benchmarks.scale import control_plane, population
from pawl.domain.errors import ClusterError
from pawl.drills.lab import wait_until
from pawl.evidence import informer as feeds
from pawl.evidence.informer import Informer
from pawl.service.controller import watcher as watchers
from pawl.service.controller.context import open_controller
from pawl.service.controller.informers import InformerSet
from pawl.service.options import Options
from pawl.tools.kube import client, discovery
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.prometheus import Prometheus
from tests.support import apps
from tests.support.pawl import Pawl
from tests.support.proxy import before_the_api, refusal, write_kubeconfig
from tests.support.service import Service, inbox
from tests.support.widgets import widgets_in

READS = "pods,services,deployments,replicasets,statefulsets,daemonsets,jobs,cronjobs"


class CountingReader(KubeReader):
    lists = 0

    def versions(self, kind, namespace):
        self.lists += 1
        return super().versions(kind, namespace)


@pytest.fixture
def reader(monkeypatch):
    def with_credentials(kubeconfig, kind=CountingReader):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        return kind(load_credentials(None))

    return with_credentials


class Sweeps:
    """The real watcher in this process, with a record of where it looks."""

    def __init__(self, controller, monkeypatch):
        self.watcher, self.looks, observe = watchers.NamespaceWatcher(controller), [], watchers.observe
        monkeypatch.setattr(watchers, "observe", lambda site, name: self.looks.append(name) or observe(site, name))

    def once(self):
        self.looks.clear()
        self.watcher.sweep()
        return self.looks

    def until(self, condition, what):
        wait_until(lambda: condition(self.once()), what, interval=0.5)

    def until_at_rest(self):
        self.until(lambda looks: not looks, "a sweep that looks nowhere")


@pytest.fixture
def sweeps(pawl, monkeypatch):
    def start(**watcher):
        pawl.config["service"] = {"namespaces": [pawl.namespace], "watcher": watcher, "storm": {"nodes": False}}
        for name, value in {**pawl.environment, "PAWL_CONFIG": pawl.write_config()}.items():
            monkeypatch.setenv(name, value)
        options = Options(None, None)
        return Sweeps(stack.enter_context(open_controller(options, options.load_config())), monkeypatch)

    with ExitStack() as stack:
        yield start


def confined_to(lab, namespace, verbs, directory, resources=READS):
    """The kubeconfig of an account that may read only there, and only what health rests on."""
    for command in (
        "create serviceaccount pawl",
        f"create role pawl --verb={verbs} --resource={resources}",
        f"create rolebinding pawl --role=pawl --serviceaccount={namespace}:pawl",
    ):
        lab.kubectl(*command.split(), "-n", namespace)
    token = lab.kubectl("create", "token", "pawl", "-n", namespace).strip()
    [cluster] = yaml.safe_load(lab.kubeconfig.read_text())["clusters"]
    return write_kubeconfig(directory / "confined", cluster["cluster"], {"token": token})


def await_change(feed, namespace):
    wait_until(lambda: namespace in feed.take_changes(), f"a change in {namespace}")


def test_a_watch_that_ends_goes_on_from_where_it_was(lab, namespace, reader, monkeypatch):
    monkeypatch.setattr(client, "WATCH_TIMEOUT", 1)
    opened, really_open = [], client.WatchConnection.open

    def open_after_a_change(self, *arguments):
        if self._client.configuration is kube._credentials.configuration:
            opened.append(arguments)
            if len(opened) == 2:
                apps.apply(lab, namespace, apps.service())
        return really_open(self, *arguments)

    kube = reader(lab.kubeconfig)
    monkeypatch.setattr(client.WatchConnection, "open", open_after_a_change)
    with closing(Informer(kube, "Service", namespace, 15)) as feed:
        await_change(feed, namespace)
        wait_until(lambda: len(opened) > 3, "two more watches")
        assert (feed.take_changes(), feed.trouble, kube.lists) == (set(), None, 1)


def test_what_was_deleted_before_a_watch_expired_is_not_missed(lab, namespace, reader, monkeypatch):
    """The 410 is injected, since a young API server still has its whole history."""
    really_open = client.WatchConnection.open

    def open_too_late(self, kind, where, since, whole):
        if where == namespace and kube.lists == 1:
            lab.kubectl("delete", "service", "site", "-n", namespace)
            raise ClusterError("too old resource version", 410)
        return really_open(self, kind, where, since, whole)

    apps.apply(lab, namespace, apps.service())
    kube = reader(lab.kubeconfig)
    monkeypatch.setattr(client.WatchConnection, "open", open_too_late)
    with closing(Informer(kube, "Service", namespace, 15)) as feed:
        await_change(feed, namespace)
        wait_until(lambda: not feed.trouble, "the watch to be back")
        assert (kube.lists, feed.namespaces_holding({"site"})) == (2, set())


@pytest.mark.parametrize("verbs", ["list,watch", pytest.param("list", marks=pytest.mark.thorough)])
def test_rights_in_one_namespace_are_enough_and_may_be_taken_away(lab, namespace, reader, tmp_path, monkeypatch, verbs):
    monkeypatch.setattr(client, "WATCH_TIMEOUT", 2)
    informers = InformerSet(reader(confined_to(lab, namespace, verbs, tmp_path)), interval=1)
    forbidden = {"default", "kube-public", "kube-system"}
    everywhere = {namespace, *forbidden}

    assert informers.changed(everywhere) == everywhere
    wait_until(lambda: informers.changed(everywhere) == forbidden, "the namespace to be watched")
    apps.apply(lab, namespace, apps.service())
    wait_until(lambda: namespace in informers.changed(everywhere), "the change")
    assert (informers.changed(everywhere), informers.trouble) == (forbidden, None)

    lab.kubectl("delete", "rolebinding", "pawl", "-n", namespace)
    wait_until(lambda: all(informers.changed({namespace}) for _ in range(2)), "nothing to vouch for it")
    informers.changed(set())


def test_a_custom_kind_is_followed_while_it_is_installed_and_a_restless_status_is_no_change(
    lab, namespace, reader, monkeypatch
):
    def await_quiet():
        wait_until(lambda: not informers.changed({namespace}), "no further change")

    def report(ready, checked):
        """Returns whether that counts as a change, once the informer has seen it."""
        version = widgets.report(namespace, "one", ready, checked=checked)
        informer = informers._informers[widgets.kind, namespace]
        wait_until(lambda: informer._versions[namespace, "one"] == version, "the event")
        return bool(informer.take_changes())

    monkeypatch.setattr(discovery, "MAX_AGE", 0)
    informers = InformerSet(reader(lab.kubeconfig), interval=1)
    await_quiet()
    with widgets_in(lab) as widgets:
        widgets.create(namespace, "one", ready=True)
        wait_until(lambda: informers.changed({namespace}) and informers.namespaces_holding({"one"}), "the new kind")
        report(True, checked=1)
        assert [report(True, checked=2), report(False, checked=3), report(False, checked=4)] == [False, True, False]
    wait_until(lambda: informers.changed({namespace}), "the object to go with its definition")
    wait_until(
        lambda: not informers.changed({namespace}) and (widgets.kind, namespace) not in informers._informers,
        "the informer to be stopped",
    )
    assert informers.trouble is None
    informers.changed(set())


@pytest.mark.thorough
def test_a_kind_that_may_be_read_in_only_one_of_many_namespaces_is_watched_there(lab, namespace, reader, tmp_path):
    informers = InformerSet(reader(confined_to(lab, namespace, "list,watch", tmp_path, f"{READS},ingresses")), 1)
    everywhere = {namespace, "default", "kube-public", "kube-system"}
    informers.changed(everywhere)
    informers.note_readable(namespace, ["Ingress", "Pod"])
    assert not informers.watches_all_of(namespace)
    wait_until(lambda: namespace not in informers.changed(everywhere), "the namespace to be watched")
    assert informers.watches_all_of(namespace)
    lab.kubectl("create", "ingress", "site", "--rule=example.com/=site:80", "-n", namespace)
    wait_until(lambda: namespace in informers.changed(everywhere), "the change")
    informers.changed(set())


def test_a_quiet_namespace_is_left_alone_until_it_changes_or_a_version_comes_of_age(lab, pawl, sweeps):
    def known_good():
        return str(pawl.sql("SELECT object FROM versions WHERE good_at IS NOT NULL"))

    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    watcher = sweeps(known_good_after=5)
    assert watcher.once() == [pawl.namespace]
    watcher.until_at_rest()

    apps.apply(lab, pawl.namespace, apps.service(metadata={"name": "novelty"}))
    watcher.until(bool, "a look")
    assert "novelty" not in known_good()
    watcher.until(lambda _: "novelty" in known_good(), "it to be known-good")
    watcher.until_at_rest()

    apps.set_target_port(lab, pawl.namespace, 7001)
    watcher.until(lambda _: pawl.sql("SELECT 1 FROM jobs WHERE kind = 'review'"), "a review to be queued")
    assert watcher.once() == [pawl.namespace]


@pytest.mark.thorough
def test_an_slo_wakes_a_namespace_in_which_no_object_changes(lab, pawl, sweeps, monkeypatch):
    errors, query = ["vector(0)"], Prometheus.query
    as_a_value = re.compile(r"errs(?![{\[])")  # With labels or a range it stays a metric, which has no series.
    monkeypatch.setattr(Prometheus, "query", lambda self, text, *at: query(self, as_a_value.sub(errors[0], text), *at))
    slo = {"name": "errors", "namespace": pawl.namespace, "query": "errs", "max": 0.1}
    pawl.config |= {"prometheus": {"url": lab.prometheus_url}, "slos": [slo]}
    watcher = sweeps()
    watcher.until_at_rest()

    errors[0] = "no_such_metric"
    assert (watcher.once(), watcher.watcher.blind) == ([pawl.namespace], {pawl.namespace: 1})
    errors[0] = "vector(0)"
    watcher.until_at_rest()

    errors[0] = "vector(1)"
    assert watcher.once() == [pawl.namespace]
    assert pawl.sql("SELECT kind FROM jobs") == [{"kind": "review"}]


@pytest.mark.thorough
def test_dead_watches_withhold_the_heartbeat_and_trouble_is_still_found(lab, pawl, serve):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    with before_the_api(lab, pawl) as proxy, inbox() as monitor:
        proxy.interfere = lambda request: refusal(500) if "watch=true" in request.path else None
        service = serve(watch=True, heartbeat={"url": monitor.url, "interval": 1})
        service.until(lambda: "withheld, because watcher: the watch on" in service.process.stderr, "the reason")
        beats = len(monitor.accepted)
        apps.set_target_port(lab, pawl.namespace, 7001)
        service.await_proposal()
        assert len(monitor.accepted) == beats
        assert 'pawl_chore_up{chore="watcher"} 0.0' in service.request("GET", "/metrics").text


@pytest.fixture(scope="module")
def plane():
    """An API server of these tests' own, which they may kill."""
    if why := control_plane.obstacle():
        pytest.skip(why)
    with control_plane.control_plane() as running:
        population.fill(running, population.Layout(namespaces=6, applications=2))
        yield running


@pytest.mark.thorough
def test_a_change_made_while_the_api_server_is_down_is_found_after_its_restart(plane, database_url, tmp_path):
    pawl = Pawl(tmp_path, plane.lab.kubeconfig, database_url, "default")
    pods = plane.stored("pods/team-0004/app-0001")
    with inbox() as monitor, ExitStack() as stack:
        stack.callback(pawl.kill_leftovers)
        service = Service(pawl, watch=True, namespaces=["team-*"], heartbeat={"url": monitor.url, "interval": 1})
        service.until(
            lambda: (
                len(pawl.sql("SELECT DISTINCT history FROM versions WHERE good_at IS NOT NULL")) == 6
                and monitor.accepted
            ),
            "the first sweep",
        )

        # The service sleeps through it all, so only its watches can tell it what it missed.
        service.process.popen.send_signal(signal.SIGSTOP)
        server = plane.api_server()
        server.kill()
        plane.store(dict.fromkeys(pods))
        stack.callback(plane.store, pods)
        wait_until(lambda: not server.is_running(), "the API server to end")
        plane.await_ready()
        service.process.popen.send_signal(signal.SIGCONT)

        wanted = "SELECT namespace FROM sightings WHERE sighting ->> 'healthy_since' IS NULL"
        assert service.until(lambda: pawl.sql(wanted), "the loss to be seen") == [{"namespace": "team-0004"}]
        beats = len(monitor.accepted)
        service.until(lambda: len(monitor.accepted) > beats, "the heartbeat to be back")


@pytest.mark.thorough
def test_a_restart_wakes_only_the_namespaces_that_changed_meanwhile(plane, reader):
    kube, records = reader(plane.lab.kubeconfig), plane.stored("configmaps/team-0002/app-0000")
    with closing(Informer(kube, "ConfigMap", "", 15)) as feed:
        plane.api_server().kill()
        plane.store(dict.fromkeys(records))
        wait_until(lambda: feed.trouble, "the watch to be missed")
        wait_until(lambda: kube.lists > 1 and not feed.trouble, "the watch to be back", 300)
        assert feed.take_changes() - {"kube-system"} == {"team-0002"}
        plane.store(records)
        await_change(feed, "team-0002")


@pytest.mark.thorough
def test_bookmarks_keep_a_quiet_watch_up_to_date_and_are_no_changes(plane, reader, monkeypatch):
    monkeypatch.setattr(client, "WATCH_TIMEOUT", 5)
    kube = reader(plane.lab.kubeconfig)
    with closing(Informer(kube, "ConfigMap", "team-0001", 15)) as feed:
        plane.lab.kubectl("create", "configmap", "elsewhere", "-n", "default")
        version = int(plane.lab.get("configmap", "elsewhere")["metadata"]["resourceVersion"])
        wait_until(lambda: int(feed._since or 0) >= version, "a bookmark")
        assert (feed.take_changes(), kube.lists) == (set(), 1)


@pytest.mark.thorough
def test_a_silent_server_is_not_taken_for_a_quiet_cluster(plane, reader, monkeypatch):
    monkeypatch.setattr(client, "WATCH_TIMEOUT", 2)
    monkeypatch.setattr(feeds, "LONGEST_SILENCE", 8)
    with closing(Informer(reader(plane.lab.kubeconfig), "Service", "", 15)) as feed:
        server = plane.api_server()
        server.suspend()
        try:
            wait_until(lambda: "nothing has come" in (feed.trouble or ""), "the silence to be noticed")
        finally:
            server.resume()
        wait_until(lambda: not feed.trouble, "the watch to be back")


@pytest.mark.thorough
def test_diagnosing_everywhere_says_what_diagnosing_each_namespace_does(plane, tmp_path):
    causes = population.break_three(plane.lab, population.Layout(namespaces=6, applications=2))
    pawl = Pawl(tmp_path, plane.lab.kubeconfig, "", "default")
    together = pawl("diagnose", "-A", "--json").json["causes"]
    apart = [found for cause in causes for found in pawl("diagnose", "-n", cause.namespace, "--json").json["causes"]]
    assert sorted(together, key=lambda cause: cause["namespace"]) == apart
    assert [(c["kind"], c["namespace"], c["name"]) for c in apart] == [(c.kind, c.namespace, c.name) for c in causes]

    kubeconfig = confined_to(plane.lab, causes[0].namespace, "list", tmp_path)
    plane.lab.kubectl("create", "clusterrole", "namespaces", "--verb=list", "--resource=namespaces")
    plane.lab.kubectl("create", "clusterrolebinding", "all", "--clusterrole=namespaces", "--group=system:authenticated")
    partial = pawl("diagnose", "-A", "--json", KUBECONFIG=kubeconfig).json
    assert [cause["namespace"] for cause in partial["causes"]] == [causes[0].namespace]
    assert "not allowed to list some workloads, pods or Services in: default, " in partial["notes"][-1]
