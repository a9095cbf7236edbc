"""The systemd unit, its sample configuration, and the manual's settings for a user's own unit."""

import re
import shlex
import subprocess
import unittest

from host import MANUAL, REPOSITORY, ROOT, Broker, DeploymentTest, Host, User, get, read_until

UNIT = (REPOSITORY / "deploy/systemd/askbus-broker.service").read_text()
SAMPLE = (REPOSITORY / "deploy/systemd/broker.toml").read_text()
OWN_UNIT = re.search(r"## A unit for your own program.*?```ini(.*?)```", MANUAL, re.DOTALL)[1]
CREDENTIALS = "/run/credentials/askbus-broker.service"
DYNAMIC_USER = User(61184, 61184)


def setting(name, unit=UNIT):
    return re.findall(f"^{name}=(.*)", unit, re.MULTILINE)


def words(command, main_pid=None):
    return shlex.split(command.lstrip("+").replace("%d", CREDENTIALS).replace("$MAINPID", str(main_pid)))


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def system_calls(names):
    calls = set()
    for name in names:
        if name.startswith("@"):
            calls |= system_calls(re.findall(r"^ +([@\w-]+)$", analyze("syscall-filter", name).stdout, re.MULTILINE))
        else:
            calls.add(name)
    return calls


def allowed_system_calls(unit):
    allowed = set()
    for line in setting("SystemCallFilter", unit):
        calls = system_calls(line.lstrip("~").split())
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


class SystemdTest(DeploymentTest):
    def setUp(self):
        super().setUp()
        self.host = Host(self)
        self.host.put("/etc/askbus/broker.toml", SAMPLE)
        self.host.put("/etc/askbus/broker.key", self.key("broker.key"), 0o600)
        self.host.put("/etc/askbus/app.pub", self.key("app.pub"))
        for credential in setting("LoadCredential"):
            name, source = credential.split(":")
            self.host.put(f"{CREDENTIALS}/{name}", self.host.originals[source], 0o400, DYNAMIC_USER)

    def execute(self, name, main_pid=None):
        """Runs the commands of a setting up to the first that fails, and returns that one's log."""
        for command in setting(name):
            status, log = self.host.run(words(command, main_pid), ROOT if command.startswith("+") else DYNAMIC_USER)
            if status != 0:
                return f"status {status}: {log}"
        return None

    def start(self, under=()):
        self.assertIsNone(self.execute("ExecStartPre"))
        [command] = setting("ExecStart")
        return Broker(self.host, words(command), DYNAMIC_USER, under)

    def exercise(self, broker):
        self.assertEqual(get(broker.http, "/healthz"), (200, "ok\n"))
        self.assertIn("askbus_", get(broker.http, "/metrics")[1])
        self.assert_answers(broker.address, "app")
        self.assert_reload_admits_the_guest(
            self.host, broker, lambda: self.assertIsNone(self.execute("ExecReload", broker.process.pid)))
        self.assert_stops_cleanly(broker)

    def strace(self, output):
        self.host.put(output, "", owner=DYNAMIC_USER)
        return ["strace", "--daemonize", "--follow-forks", "-o", self.host.path(output)]

    def assert_allowed(self, trace, unit, expected_call):
        calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
        self.assertIn(expected_call, calls)
        self.assertEqual(calls - allowed_system_calls(unit), set())
        self.assertNotIn("openat2", calls, "DynamicUser refuses it")
        families = set(re.findall(r" socket\((AF_\w+)", trace))
        self.assertEqual(families - set(setting("RestrictAddressFamilies", unit)[0].split()), set())
        self.assertEqual(re.findall(r".*(?:PROT_WRITE\|PROT_EXEC|mprotect.*PROT_EXEC).*", trace), [])

    def installed_unit(self):
        self.host.put("/askbus-broker.service",
                      re.sub(r"(?<=[=+])askbus-broker ", f"{self.host.path('/bin/askbus-broker')} ", UNIT))
        return self.host.path("/askbus-broker.service")

    def test_systemd_has_no_complaint(self):
        result = analyze("verify", "--recursive-errors=no", self.installed_unit())
        self.assertEqual((result.returncode, result.stdout), (0, ""))

    def test_its_exposure_is_at_most_1_5_of_10(self):
        result = analyze("security", "--offline=true", "--threshold=15", self.installed_unit())
        self.assertEqual(result.returncode, 0, result.stdout)

    def test_it_starts_answers_reloads_and_stops(self):
        self.exercise(self.start())

    def test_the_sample_keeps_to_loopback(self):
        self.assertEqual({address.split(":")[0] for address in self.start().declared}, {"127.0.0.1"})

    def test_a_bad_file_fails_a_start_and_a_reload_and_the_running_broker_serves_on(self):
        broker = self.start()
        self.host.put("/etc/askbus/broker.toml", "lisen = 1\n")
        self.assertRegex(self.execute("ExecStartPre"), "line 1: .*lisen")
        self.assertRegex(self.execute("ExecReload", broker.process.pid), "line 1: .*lisen")
        self.assert_answers(broker.address, "app")

    def test_the_broker_does_nothing_that_its_sandbox_forbids(self):
        self.exercise(self.start(under=self.strace("/trace")))
        trace = self.host.path("/trace").read_text()
        self.assert_allowed(trace, UNIT, "listen")
        self.assertEqual(re.findall(r" open.*O_(?:WRONLY|RDWR).*", trace), [])

    def test_a_file_server_and_its_client_do_nothing_that_the_manuals_unit_forbids(self):
        self.host.put("/state/file", "content")
        self.host.path("/state").chmod(0o777)
        serve = "askbus serve --name store --listen 127.0.0.1:0 --accept-uploads /state".split()
        server = self.host.start(serve, DYNAMIC_USER, self.strace("/server"))
        files = f"askbus.tcp://store@localhost:{read_until(server, '^ready 127.0.0.1:')}/files"
        for command in ["fetch", f"{files}/file", "/state/copy"], ["upload", "/state/copy", f"{files}/back"]:
            client = self.host.start(["askbus", *command], DYNAMIC_USER, self.strace("/client"))
            log = client.communicate()[1]
            self.assertEqual(client.returncode, 0, log)
            self.assert_allowed(self.host.path("/client").read_text(), OWN_UNIT, "connect")
        server.terminate()
        server.communicate()
        self.assert_allowed(self.host.path("/server").read_text(), OWN_UNIT, "linkat")


if __name__ == "__main__":
    unittest.main()
