"""The Dockerfile and the Compose file."""

import re
import shlex
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

import yaml

import image
from host import BIN, REPOSITORY, Broker, DeploymentTest, Host, get

HERE = image.DOCKERFILE.parent
COMPOSE = yaml.safe_load((HERE / "compose.yaml").read_text())


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def linked_packages(program):
    """The Debian packages of the libraries that it names."""
    libraries = re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "--dynamic", program))
    owners = output("dpkg-query", "--search", *(f"*-linux-gnu/{library}" for library in libraries))
    return {line.split(":")[0] for line in owners.splitlines()}


class ContainerTest(DeploymentTest):
    def assert_healthy(self, broker):
        command = [word.replace("127.0.0.1:7451", broker.from_outside(7451)) for word in image.HEALTHCHECK]
        self.assertIn(broker.http, command[-1])
        self.assertEqual(subprocess.run(command, capture_output=True).returncode, 0)

    def test_the_image_installs_what_the_programs_link_and_the_health_check_runs(self):
        implied = {"libc6", "libfmt9", "libgcc-s1", "libstdc++6"}  # By the base image, and by libspdlog.
        installed = re.search(r"--no-install-recommends ([^&]*)", image.FINAL["RUN"][0])[1].split()
        needed = linked_packages(BIN / "askbus") | linked_packages(BIN / "askbus-broker") | {image.HEALTHCHECK[0]}
        self.assertEqual(set(installed), needed - implied)

    def test_the_build_stage_configures_from_its_context(self):
        context = Host(self).path("/src")
        context.mkdir()
        for rule in (REPOSITORY / ".dockerignore").read_text().splitlines():
            if rule.startswith("!"):
                source = REPOSITORY / rule[1:]
                (shutil.copytree if source.is_dir() else shutil.copy)(source, context / rule[1:])
        configure = image.BUILD["RUN"][-1].split("&&")[0]
        result = subprocess.run(shlex.split(configure), cwd=context, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        for installed in re.findall(f'"({context}/(?!build/)[^"]*)"',
                                    (context / "build/release/cmake_install.cmake").read_text()):
            self.assertTrue(Path(installed).exists(), installed)

    def test_the_image_serves_a_keyed_client_as_a_user_who_is_not_root(self):
        self.assertNotEqual(image.USER.uid, 0)
        host = Host(self)
        host.put("/etc/askbus/broker.toml", (HERE / "config/broker.toml").read_text())
        host.put("/etc/askbus/app.pub", self.key("app.pub"))
        status, log = host.run(image.ENTRYPOINT + image.CMD, image.USER)
        self.assertEqual(status, 1)
        self.assertIn("cannot read the secret key", log)

        host.put("/run/askbus/broker.key", self.key("broker.key"), 0o600, image.USER)
        broker = Broker(host, image.ENTRYPOINT + image.CMD, image.USER)
        self.assertEqual([broker.from_outside(port) for port in image.PORTS], [broker.address, broker.http])
        self.assert_healthy(broker)
        self.assert_answers(broker.address, "app")
        self.assert_stops_cleanly(broker)

    def start_service(self, service):
        self.assertEqual((HERE / service["build"]["context"] / service["build"]["dockerfile"]).resolve(),
                         image.DOCKERFILE)
        owner = "1000:1000"
        host = Host(self)
        for secret in service["secrets"]:
            key = self.key(COMPOSE["secrets"][secret["source"]]["file"])
            host.put(secret["target"], key, 0o600, image.parse_user(owner))
        for volume in service["volumes"]:
            source, target, _ = volume.split(":")
            host.put(f"{target}/broker.toml", (HERE / source / "broker.toml").read_text())
            host.put(f"{target}/app.pub", self.key("app.pub"))
        user = image.parse_user(re.sub(r"\$\{ASKBUS_USER:.*\}", owner, service["user"]))
        return host, Broker(host, image.ENTRYPOINT + service.get("command", image.CMD), user)

    def test_each_compose_service_answers_on_its_ports_and_reloads(self):
        self.assertEqual(len(COMPOSE["services"]), 2)
        for name, service in COMPOSE["services"].items():
            with self.subTest(name):
                host, broker = self.start_service(service)
                bus, http = (broker.from_outside(port.split(":")[-1]) for port in service["ports"])
                self.assert_healthy(broker)
                self.assert_answers(bus, "app")
                self.assertIn("askbus_", get(http, "/metrics")[1])
                self.assert_reload_admits_the_guest(host, broker, lambda: broker.process.send_signal(signal.SIGHUP))
                self.assert_stops_cleanly(broker)

    def test_compose_publishes_each_port_once_and_only_on_loopback(self):
        published = [port.rpartition(":")[0] for service in COMPOSE["services"].values() for port in service["ports"]]
        self.assertEqual(len(set(published)), len(published))
        self.assertEqual({address.split(":")[0] for address in published}, {"127.0.0.1"})


if __name__ == "__main__":
    unittest.main()
