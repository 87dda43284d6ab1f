"""Runs a job with its client, its scheduler and two workers each in a network namespace of its own.

unshare --net --mount python separate_hosts.py BEFORE AFTER OUTPUT_FOLDER

The namespaces have no route to anywhere else, and go with this process. Only the client sees the output folder.
"""

import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

HOSTS = {"scheduler": "10.99.0.2", "first": "10.99.0.3", "second": "10.99.0.4"}
SCHEDULER = f"tcp://{HOSTS['scheduler']}:8786"


def run(commands):
    subprocess.run(["sh", "-ec", commands], check=True)


def main(before, after, folder):
    run("mount -t tmpfs none /run; ip link set lo up; ip link add name switch up type bridge")
    run("ip address add 10.99.0.1/24 dev switch")
    with ExitStack() as stack:
        for host, address in HOSTS.items():
            run(
                f"ip netns add {host}; ip link add name {host} master switch up type veth peer name cable netns {host};"
                f"ip -n {host} address add {address}/24 dev cable; ip -n {host} link set cable up;"
                f"ip -n {host} link set lo up"
            )
            role = ["scheduler"] if host == "scheduler" else ["worker", SCHEDULER, "--no-nanny", "--nthreads", "1"]
            dask = [sys.executable, "-m", "dask", *role, "--host", address, "--dashboard-address", "127.0.0.1:0"]
            hidden = f"mount -t tmpfs -o ro none {shlex.quote(folder)}; exec {shlex.join(dask)}"
            process = stack.enter_context(subprocess.Popen(["ip", "netns", "exec", host, "sh", "-ec", hidden]))
            stack.callback(process.kill)
        client = stack.enter_context(Client(SCHEDULER, timeout=60))
        client.wait_for_workers(2, timeout=60)
        flags = ["-o", f"{folder}/m.tif", "--scheduler", SCHEDULER, "--chunk", "256", "--quiet"]
        subprocess.run([sys.executable, "-m", "geochange", "detect", before, after, *flags], check=True)
        assert Path(folder, "m.tif").exists()
        assert not any(client.run(Path(folder, "m.tif").exists).values())
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 5


if __name__ == "__main__":
    main(*sys.argv[1:])
