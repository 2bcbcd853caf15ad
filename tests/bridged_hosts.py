"""ALARM's hosts, each in a network namespace of its own. Run this in a fresh one, which holds the bridge."""

import getpass
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from alarm_hosts import AlarmHosts
from brokers import MOSQUITTO

BROKER = "10.77.0.1"
LOSS = 10  # per cent of the packets, each way


def run(*commands, inside=()):
    for command in commands:
        subprocess.run([*inside, *command.split()], check=True)


def background(stack, command):
    process = stack.enter_context(subprocess.Popen(command))
    stack.callback(process.kill)
    return process


def lossy_namespace(stack, number):
    """What to put before a command to run it there."""
    holder = background(stack, ["unshare", "--net", "sleep", "600"])
    while Path(f"/proc/{holder.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
        time.sleep(0.01)
    inside = ["nsenter", "--net", "--target", str(holder.pid)]
    run(
        f"ip link add port{number} type veth peer name eth0 netns {holder.pid}",
        f"ip link set port{number} master bridge0 up",
    )
    run(
        f"ip address add 10.77.0.{10 + number}/24 dev eth0",
        "ip link set eth0 up",
        "ip link set lo up",
        inside=inside,
    )
    drop_on_arrival(inside, "iifname eth0")
    return inside


def drop_on_arrival(inside, which):
    run(
        "nft add table inet faults",
        "nft add chain inet faults arriving { type filter hook input priority 0 ; }",
        f"nft add rule inet faults arriving {which} numgen random mod 100 < {LOSS} counter drop",
        inside=inside,
    )


def main(folder):
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    if links.strip():
        raise SystemExit("this changes the network, so it runs only in a fresh namespace")
    run("ip link set lo up", "ip link add bridge0 type bridge")
    run(f"ip address add {BROKER}/24 dev bridge0", "ip link set bridge0 up")
    drop_on_arrival((), "iifname bridge0")
    settings = f"user {getpass.getuser()}\nlistener 1883 {BROKER}\nallow_anonymous true\nlog_dest none\n"
    (folder / "mosquitto.conf").write_text(settings)
    with ExitStack() as stack:
        background(stack, [MOSQUITTO, "-c", folder / "mosquitto.conf"])
        prefixes = [lossy_namespace(stack, number) for number in range(3)]
        with AlarmHosts(folder, ["--host", BROKER], prefixes) as hosts:
            hosts.assert_exact("-e", "BP=LOW")

            cut_off = f"port{(hosts.of_bp + 1) % 3}"
            run(f"ip link set {cut_off} nomaster")
            answer = hosts.ask("-e", "HISTORY=TRUE", "--timeout", "45")  # past the broker's keep-alive
            assert answer["status"] == "incomplete"
            run(f"ip link set {cut_off} master bridge0")
            hosts.assert_exact(HISTORY="TRUE")

            hosts.kill(hosts.of_bp)
            hosts.start(hosts.of_bp)
            hosts.assert_exact("--retract", "HISTORY")
        print(f"{len(hosts.assert_the_log_is_exact())} messages")
        for inside in [(), *prefixes]:
            run("nft list chain inet faults arriving", inside=inside)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
