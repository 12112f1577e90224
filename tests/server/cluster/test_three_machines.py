"""The recipe of docs/three-machines.md, with its own files, addresses and ports.

Each machine is a network namespace, and has a folder that stands for its /etc and its /var/lib.
"""

import contextlib
import http.client
import json
import os
import re
import shutil
import ssl
import subprocess
import time
import unittest

from bank_clients import Bank
from cluster_network import Network, find_program
from cluster_process import Process, descendants_of
from cluster_support import Node
from postgres_programs import TOOLS, as_postgres, give_to_postgres, postgres_programs
from postgres_support import has_ended
from server_support import Server
from support import PATIENCE, ROOT, TestCase, command, environment, sakia, wait_until

RECIPE = ROOT / "examples/three_machines"
ADDRESSES = {"a": "10.0.0.1", "b": "10.0.0.2", "c": "10.0.0.3"}
# Patroni detaches PostgreSQL. In these namespaces, all their processes and shared memory end with
# the shell, which also reaps.
CONTAINED = [
    *("/usr/bin/unshare", "--pid", "--ipc", "--mount-proc", "--kill-child"),
    *("/bin/sh", "-c", 'mount -t tmpfs shm /dev/shm && "$@"; exit', "sh"),
]
PATRONI_MODULES = {"PYTHONPATH": TOOLS / "patroni/usr/lib/python3/dist-packages"}
POLL = 0.3  # Seconds between questions that cost a process or a handshake.


def program(name, package):
    return find_program(name) or TOOLS / package / "usr/bin" / name


class Service(Process):
    def __init__(self, machine, log):
        self.machine, self.log = machine, log

    def start(self, arguments, env):
        with self.log.open("ab") as log:
            self.process = self.machine.spawn(arguments, env=env, stdout=log, stderr=log, cwd="/")


class RecipeNode(Node):
    def __init__(self, name, machine, config):
        Server.__init__(self, "--config", config, "--executors", 2)
        self.name, self.machine = name, machine

    def __exit__(self, *_):
        Server.__exit__(self)

    def launch(self):
        place = ("--listen", f"127.0.0.1:{self.port}", "--data-dir", self.data)
        with (self.folder / "log").open("wb") as log:
            self.process = self.machine.spawn(
                command(("serve", *place, *self.options)), env=environment(self.env), stderr=log
            )
        return self.process


class Host:
    """One of the three machines."""

    def __init__(self, name, network, folder):
        self.name, self.address, self.root = name, ADDRESSES[name], folder / name
        self.certs = folder / "certs"
        self.machine = network.add_machine()
        self.machine.configure(f"address add {self.address}/24 dev eth0")
        self.machine.ip = self.address
        self.etcd = Service(self.machine, folder / f"{name}-etcd.log")
        self.patroni = Service(self.machine, folder / f"{name}-patroni.log")
        self.node = RecipeNode(name, self.machine, self.root / "etc/sakia/node.toml")

    def configure(self):
        """What the packages do, and then configure.sh, which here gives all files to root."""
        for folder in ("etc/default", "var/lib/etcd", "var/lib/postgresql", "recipe"):
            (self.root / folder).mkdir(parents=True)
        give_to_postgres(self.root / "var/lib/postgresql")
        for file in RECIPE.iterdir():
            text = re.sub(r"(?=/etc/|/var/lib/)", str(self.root), file.read_text())
            text = text.replace("/usr/lib/postgresql/15/bin", str(postgres_programs()))
            (self.root / "recipe" / file.name).write_text(text.replace('-o "$1"', "-o root"))
        script = self.root / "recipe/configure.sh"
        subprocess.run(["/bin/sh", script, self.name, self.address, self.certs], check=True)

    def start_etcd(self, **changes):
        lines = (self.root / "etc/default/etcd").read_text().split()
        env = dict(line.split("=", 1) for line in lines) | changes
        self.etcd.start([program("etcd", "etcd-server")], env)

    def start_patroni(self):
        env = {"PATH": f"{postgres_programs()}:/usr/bin", "HOME": self.root / "var/lib/postgresql"}
        patroni = as_postgres(program("patroni", "patroni"), self.root / "etc/patroni/config.yml")
        self.patroni.start([*CONTAINED, *patroni], env | PATRONI_MODULES)

    def restart_early_patroni(self):
        """As systemd does. Patroni exits if it meets an etcd that has not agreed on its version."""
        if self.etcd.is_running and not self.patroni.is_running:
            log = self.patroni.log.read_text()
            assert log.rstrip().endswith("'not_decided'"), log
            self.start_patroni()

    def run(self, *words, env):
        """Gives the output, or None if it fails."""
        with self.machine.entered():
            done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=PATIENCE)
        return done.stdout if done.returncode == 0 else None

    def etcdctl(self, *words, addresses=()):
        """Until it succeeds: etcd refuses changes while a member has only just connected."""
        certs, output = self.root / "etc/etcd/certs", []
        urls = ",".join(f"https://{address}:2379" for address in addresses or [self.address])
        env = {"ENDPOINTS": urls, "CACERT": certs / "ca.pem"}
        env |= {"CERT": certs / f"{self.name}.pem", "KEY": certs / f"{self.name}.key"}
        env = {f"ETCDCTL_{name}": value for name, value in env.items()}

        def succeeds():
            output.append(self.run(program("etcdctl", "etcd-client"), *words, env=env))
            return output[-1] or time.sleep(POLL)

        wait_until(succeeds, f"etcdctl {words} succeeds")
        return output[-1]

    def roles(self):
        """The PostgreSQL servers that run, by their roles, as this machine's Patroni sees them."""
        context = ssl.create_default_context(cafile=self.certs / "ca.pem")
        context.load_cert_chain(self.certs / f"{self.name}.pem", self.certs / f"{self.name}.key")
        patroni = http.client.HTTPSConnection(self.address, 8008, timeout=10, context=context)
        try:
            with contextlib.closing(patroni), self.machine.entered():
                patroni.request("GET", "/cluster")
                members = json.load(patroni.getresponse())["members"]
        except (OSError, http.client.HTTPException):
            return {}
        return {m["role"]: m["name"] for m in members if m["state"] in ("running", "streaming")}

    def power_off(self):
        family = descendants_of(self.patroni.process.pid) if self.patroni.is_running else []
        for process in (self.patroni, self.etcd, self.node):
            process.kill()
        wait_until(lambda: all(map(has_ended, family)), "its PostgreSQL has ended")


class ThreeMachinesTest(TestCase):
    def setUp(self):
        super().setUp()
        self.network = Network()
        self.addCleanup(self.network.close)
        if reason := self.network.why_no_namespaces:
            raise unittest.SkipTest(f"it needs network namespaces, and {reason}")
        names = (f"{name}={address}" for name, address in ADDRESSES.items())
        self.assertEqual(sakia("cluster", "certs", self.folder / "certs", *names).returncode, 0)
        self.hosts = {name: Host(name, self.network, self.folder) for name in ADDRESSES}
        for host in self.hosts.values():
            self.addCleanup(host.node.__exit__)
            self.addCleanup(host.power_off)
            host.configure()
        if os.environ.get("SAKIA_TEST_LOGS"):
            self.addCleanup(self.print_logs)

    def print_logs(self):
        for file in sorted(self.folder.glob("*-patroni.log")):
            print(file.name, file.read_text(errors="replace"))
        for host in self.hosts.values():
            print(host.name, host.node.process and host.node.log())

    def await_roles(self, witness, *roles):
        """Gives the hosts in that order."""
        seen = {}

        def has_them():
            for host in self.hosts.values():
                host.restart_early_patroni()
            seen.clear()
            seen.update(witness.roles())
            return seen.keys() == set(roles) or time.sleep(POLL)

        wait_until(has_them, f"the servers are {roles}")
        return [self.hosts[seen[role]] for role in roles]

    def test_the_bank_survives_the_loss_of_the_primarys_machine(self):
        hosts = list(self.hosts.values())
        for host in hosts:
            host.start_etcd()
            host.start_patroni()
        lost, heir, third = self.await_roles(hosts[0], "leader", "sync_standby", "replica")
        listing = ("-c", heir.root / "etc/patroni/config.yml", "list")
        table = heir.run(program("patronictl", "patroni"), *listing, env=PATRONI_MODULES)
        self.assertRegex(table, rf"{heir.name} .* Sync Standby")
        for host in hosts:
            host.node.launch()
        for host in hosts:
            host.node.await_health()
        bank = self.enterContext(Bank([host.node for host in hosts], clients=4, pause=0.05))

        # The worst case: a new leader of etcd starts Patroni's lease anew.
        member = re.search(rf"(\w+), started, {lost.name},", heir.etcdctl("member", "list"))[1]
        heir.etcdctl("move-leader", member, addresses=ADDRESSES.values())

        with bank.recovering("the primary's machine vanishes with its disk"):
            self.network.cut(lost.machine, [heir.machine, third.machine])
            lost.power_off()
            shutil.rmtree(lost.root)
            shutil.rmtree(lost.node.data)
        self.assertEqual(self.await_roles(heir, "leader", "sync_standby"), [heir, third])

        self.network.heal()
        heir.etcdctl("member", "remove", member)
        heir.etcdctl("member", "add", lost.name, "--peer-urls", f"https://{lost.address}:2380")
        lost.configure()
        lost.start_etcd(ETCD_INITIAL_CLUSTER_STATE="existing")
        lost.start_patroni()
        self.assertIn(lost, self.await_roles(lost, "leader", "sync_standby", "replica"))
        lost.node.start()
        bank.await_transfers()
        bank.close()
        print(bank.summary())
