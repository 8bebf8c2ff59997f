"""Hosts in network namespaces of their own, with no route to anything but each other.

Delay is added by VDE's `wirefilter`, since not every kernel has netem, and loss by nftables.
"""

import re
import secrets
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from fedscore.errors import FedscoreError

PROGRAMS = "ip", "nft", "ping", "vde_switch", "wirefilter"
_PINGS = 500
_MOST_START_SECONDS = 120.0


@dataclass(frozen=True)
class Host:
    """A namespace. Its processes write their log in `folder`, and are ended when `stack` closes."""

    namespace: str
    address: str
    stack: ExitStack
    folder: Path

    def run(self, command: str) -> str:
        """Run a command that has no quoted words, and return its output."""
        return _run(f"ip netns exec {self.namespace} {command}")

    def start(self, *command: str) -> "subprocess.Popen[bytes]":
        """Start a process. Its input stays open, since VDE's programs stop when that ends."""
        with (self.folder / f"{self.namespace}.log").open("ab") as log:
            inside = ["ip", "netns", "exec", self.namespace, *command]
            process = subprocess.Popen(inside, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def ping(self, other: "Host") -> tuple[float, float]:
        """The mean round trip in milliseconds, and the percentage of round trips that are lost."""
        said = self.run(f"ping -q -n -c {_PINGS} -i 0.01 -W 2 {other.address}")
        ((lost, mean),) = re.findall(r"(?s)([\d.]+)% packet loss.*= [\d.]+/([\d.]+)/", said)
        return float(mean), float(lost)


class Network:
    """A bridge, in a namespace of its own, and the hosts that are linked to it."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self._stack, self._folder, self._name, self._hosts = stack, folder, f"fedscore-{secrets.token_hex(4)}", 0
        self._switch = self._namespace(self._name, "")
        self._switch.run("ip link add hub up type bridge")

    def _namespace(self, name: str, address: str) -> Host:
        _run(f"ip netns add {name}")
        self._stack.callback(_run, f"ip netns delete {name}")
        return Host(name, address, self._stack, self._folder)

    def add_host(self, delay: float = 0, loss: float = 0) -> Host:
        """A host whose link delays each direction by so many milliseconds.

        It drops `loss` percent of the packets as they arrive, since a sender's TCP would learn of a drop at once.
        """
        self._hosts += 1
        host = self._namespace(f"{self._name}-{self._hosts}", f"10.0.0.{self._hosts}")
        port = f"port{self._hosts}"
        self._switch.run(f"ip link add {port} up master hub type veth peer name link0 netns {host.namespace}")
        host.run(f"ip address add {host.address}/24 dev link0")
        # Or the kernel passes many segments on as one packet, and they are lost together.
        host.run("ip link set link0 up gso_max_segs 1")
        if delay:
            self._delay(port, delay)
        if loss:
            host.run("nft add table ip links; add chain ip links arriving { type filter hook input priority 0; }")
            host.run(f"nft add rule ip links arriving numgen random mod 10000 < {round(100 * loss)} drop")
        return host

    def _delay(self, port: str, delay: float) -> None:
        switch, bridge, near, far, socket = self._switch, f"{port}b", f"{port}n", f"{port}f", self._folder / port
        switch.run(f"ip link add {bridge} up type bridge")
        for tap in (near, far):
            switch.run(f"ip tuntap add {tap} mode tap")
        for link, master in ((port, bridge), (near, bridge), (far, "hub")):
            switch.run(f"ip link set {link} up master {master}")
        switch.start("vde_switch", "--hub", "--tap", near, "--sock", str(socket))
        wait_until((socket / "ctl").exists, "vde_switch to start")
        switch.start("wirefilter", "-v", f"{socket}:tap://{far}", "-d", f"{delay:g}")
        wait_until(lambda: "LOWER_UP" in switch.run(f"ip link show {far}"), "wirefilter to start")


def wait_until(condition: Callable[[], object], what: str, seconds: float = _MOST_START_SECONDS) -> None:
    """Wait for something, for at most so many seconds."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise FedscoreError(f"gave up waiting for {what} after {seconds:g} seconds")
        time.sleep(0.05)


def _run(command: str) -> str:
    done = subprocess.run(command.split(), capture_output=True, text=True, check=False)
    if done.returncode:
        raise FedscoreError(f"{command}: {(done.stderr or done.stdout).strip()}")
    return done.stdout
