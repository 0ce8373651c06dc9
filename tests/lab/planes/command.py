"""Builds, enters and removes a cluster of plain processes in kubeasz's layout. Run it as root."""

import argparse
import os

from harness.cache import RUNS
from harness.kflow import environment, kflow_binary
from planes import kubeasz
from planes.nodes import Lab, Node

parser = argparse.ArgumentParser(prog="lab", description=__doc__)
parser.add_argument(
    "--name", default="kubeasz", help=f"the lab's folder in {RUNS}, which may be one that a scenario left"
)
commands = parser.add_subparsers(dest="command", required=True)
up = commands.add_parser("up", help="build the cluster afresh")
up.add_argument("--masters", type=int, default=3)
up.add_argument("--workers", type=int, default=1)
up.add_argument("--external-etcd", type=int, default=0, help="how many dedicated etcd hosts")
up.add_argument("--nodelocal", action="store_true")
up.add_argument("--coredns", default="1.12.1", help="the tag of its image; kubeasz 3.6.8 has 1.12.4")
commands.add_parser("stop", help="cut the power of every node")
commands.add_parser("start", help="boot the nodes again")
commands.add_parser("down", help="stop the lab and delete its files")
shell = commands.add_parser("sh", help="run a command on a node")
shell.add_argument("node", type=int)
shell.add_argument("script")
commands.add_parser("kflow", help="run kflow on the lab's network").add_argument("words", nargs=argparse.REMAINDER)
args = parser.parse_args()
lab = Lab(RUNS / args.name)

if args.command == "up":
    lab.destroy()
    lab.create()
    kubeasz.build(lab, args.masters, args.workers, args.external_etcd, args.nodelocal, args.coredns)
    print(f"The cluster is up. Its inventory is {lab.folder / 'hosts'}")
elif args.command == "sh":
    os.execvp("nsenter", [*Node(lab, args.node).enter(), "sh", "-c", args.script])
elif args.command == "kflow":
    os.execvpe("nsenter", [*lab.kflow_prefix(), kflow_binary(), *args.words], os.environ | environment(lab.folder))
else:
    {"stop": lab.stop, "start": lab.start, "down": lab.destroy}[args.command]()
