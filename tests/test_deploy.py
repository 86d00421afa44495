"""The files that deploy the service: the proxy, the manifest, compose, the image and the version bounds."""

import http.client
import json
import re
import socket
import subprocess
import sys
import threading
import tomllib
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import httpx
import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from agrupa.settings import Settings
from tests.support import ROOT, free_port, get, wait_until

DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}
DOCKERFILE = (ROOT / "Dockerfile").read_text()
NGINX = (ROOT / "deploy/nginx.conf").read_text()
DEPLOYMENT, SERVICE = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
POD = DEPLOYMENT["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]

# What a second of nginx.conf lasts in these tests.
SECOND = 0.003
# On that scale, a connect timeout would pass before a busy machine had connected.
SECOND_OF_CONNECTING = 0.05
# More than nginx keeps in memory, so a second try is read from its temporary file.
BODY = bytes(range(256)) * 400


class Replica(ThreadingHTTPServer):
    """Echoes each body with `status`, after `seconds` of the configuration's time."""

    def __init__(self, cleanup):
        super().__init__(("127.0.0.1", 0), Echo)
        self.cleanup = cleanup
        self.status = 200
        self.seconds = 0
        self.bodies = []
        self.has_vanished = False
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        cleanup.callback(self.server_close)
        cleanup.callback(self.shutdown)
        cleanup.callback(self.closed.set)

    def vanish(self):
        """Open connections go silent, and a full backlog leaves new ones unanswered."""
        self.has_vanished = True
        self.shutdown()
        with pytest.raises(TimeoutError):  # noqa: PT012
            for _ in range(10):
                self.cleanup.enter_context(socket.create_connection(self.server_address, timeout=0.05))

    def die(self):
        self.shutdown()
        self.server_close()


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        replica = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        replica.bodies.append(body)
        replica.closed.wait(None if replica.has_vanished else replica.seconds * SECOND)
        self.send_response_only(replica.status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def handle(self):
        # nginx hangs up on an answer that it does not want.
        with suppress(ConnectionError):
            super().handle()


@contextmanager
def nginx(folder, replica_ports):
    """Runs deploy/nginx.conf on loopback and on the tests' time scale. Yields its URL."""

    def scaled(directive):
        name, seconds = directive.groups()
        second = SECOND_OF_CONNECTING if name == "proxy_connect_timeout" else SECOND
        return f"{name} {round(1000 * int(seconds) * second)}ms;"

    port = free_port()
    text = re.sub(r"(\w+) (\d+)s;", scaled, NGINX).replace("listen 8080", f"listen 127.0.0.1:{port}")
    for number, replica_port in enumerate(replica_ports, 1):
        text = text.replace(f"replica-{number}:{DEFAULTS['port']}", f"127.0.0.1:{replica_port}")
    # The built-in temporary folders are root's.
    kinds = ["client_body", "proxy", "fastcgi", "scgi", "uwsgi"]
    text = text.replace("http {", "http {" + "".join(f"{kind}_temp_path {kind};" for kind in kinds))
    (folder / "nginx.conf").write_text(text)
    alone = "daemon off; master_process off; pid nginx.pid;"
    process = subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", alone])
    try:
        # It writes this file once it listens.
        wait_until(lambda: (folder / "nginx.pid").exists())
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def replicas():
    """The first request goes to the first of them, and then they take turns."""
    with ExitStack() as cleanup:
        yield Replica(cleanup), Replica(cleanup)


@pytest.fixture
def post(replicas, tmp_path):
    with (
        nginx(tmp_path, [replica.server_port for replica in replicas]) as url,
        httpx.Client(base_url=url, trust_env=False, verify=False) as connected,
    ):
        yield lambda: connected.post("/kmeans", content=BODY)


@pytest.mark.browser
@pytest.mark.parametrize("lose", [Replica.vanish, Replica.die])
def test_the_proxy_fails_over_from_a_replica_that_it_has_been_using(replicas, post, lose):
    first, second = replicas
    assert [post().status_code, post().status_code] == [200, 200]
    lose(first)
    assert [post().content, post().content] == [BODY, BODY]
    assert first.bodies == [BODY]
    assert second.bodies == [BODY] * 3


@pytest.mark.browser
def test_a_request_that_waited_in_vain_goes_to_the_other_replica(replicas, post):
    first, second = replicas
    first.status = 503
    first.seconds = DEFAULTS["queue_timeout"]
    assert post().status_code == 200
    assert first.bodies == second.bodies == [BODY]


@pytest.mark.browser
@pytest.mark.parametrize(
    ("status", "seconds"),
    # A request may set itself a short deadline.
    [(504, 1), (200, 10 * DEFAULTS["timeout"])],
    ids=["the service's deadline", "the proxy's read timeout"],
)
def test_a_job_that_timed_out_is_not_run_again(replicas, post, status, seconds):
    first, second = replicas
    first.status = status
    first.seconds = seconds
    assert post().status_code == 504
    assert first.bodies == [BODY]
    assert second.bodies == []


def test_the_proxy_outwaits_the_service():
    assert int(re.search(r"proxy_read_timeout (\d+)s;", NGINX)[1]) > DEFAULTS["timeout"]


@pytest.mark.parametrize("resource", [DEPLOYMENT, SERVICE], ids=["Deployment", "Service"])
def test_the_manifest_follows_the_kubernetes_schema(resource):
    assert kubernetes_validate.validate(resource, "1.30", strict=True) == "1.30"


def test_the_manifest_leads_to_the_port_and_probes_of_the_service(server):
    labels = DEPLOYMENT["spec"]["template"]["metadata"]["labels"]
    assert SERVICE["spec"]["selector"] == DEPLOYMENT["spec"]["selector"]["matchLabels"] == labels
    ports = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
    assert [ports[port["targetPort"]] for port in SERVICE["spec"]["ports"]] == [DEFAULTS["port"]]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        request = CONTAINER[probe]["httpGet"]
        assert ports[request["port"]] == DEFAULTS["port"]
        assert get(server.port, request["path"])[0] == 200


def test_the_manifest_fits_the_image_and_the_settings():
    user = POD["securityContext"]
    assert f"USER {user['runAsUser']}:{user['runAsGroup']}\n" in DOCKERFILE
    (writable,) = CONTAINER["volumeMounts"]
    assert f"AGRUPA_CACHE_DIR={writable['mountPath']} " in DOCKERFILE
    assert {variable["name"] for variable in CONTAINER["env"]} <= {
        f"AGRUPA_{name.upper()}" for name in DEFAULTS
    }
    _, pause = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    assert POD["terminationGracePeriodSeconds"] > int(pause) + DEFAULTS["timeout"]


def test_no_two_compose_services_build_one_tag():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    # Without `image`, compose makes a tag from the service's name.
    tags = [
        service.get("image", f"project-{name}") for name, service in services.items() if "build" in service
    ]
    assert len(set(tags)) == len(tags) > 1


@pytest.mark.parametrize(
    ("variable", "port", "status"), [("tcp://127.0.0.1:80", 8000, 200), ("", 8000, 200), ("9000", 9000, 503)]
)
def test_the_health_check_asks_where_the_service_listens(monkeypatch, variable, port, status):
    *_, program = json.loads(re.search(r"HEALTHCHECK .*\n +CMD (.*)", DOCKERFILE)[1])
    connect = mock.Mock()
    connect.return_value.getresponse.return_value.status = status
    monkeypatch.setattr(http.client, "HTTPConnection", connect)
    monkeypatch.setenv("AGRUPA_PORT", variable)
    with pytest.raises(SystemExit) as ended:
        exec(program, {"exit": sys.exit})
    connect.assert_called_once_with("127.0.0.1", port)
    assert ended.value.code == (status != 200)


@pytest.mark.parametrize("name", ["numba", "llvmlite", "uvicorn", "httptools"])
def test_libraries_whose_internals_we_use_are_held_to_the_tested_minor_version(name):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (bounds,) = [needed.specifier for needed in map(Requirement, declared) if needed.name == name]
    for lock in ("runtime", "dev"):
        text = (ROOT / f"requirements/{lock}.lock").read_text()
        tested = Version(re.search(rf"^{name}==(\S+)", text, re.MULTILINE)[1])
        assert tested in bounds
        assert bounds == f">={tested.major}.{tested.minor},<{tested.major}.{tested.minor + 1}"
