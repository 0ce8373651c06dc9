"""Prints the path of a real program, which is downloaded on first use: `kubeadm 1.34.3`, `containerd 2.1`."""

import sys

from parts.programs import containerd, kubernetes

match sys.argv[1:]:
    case ["kubeadm", version]:
        print(kubernetes(version) / "kubeadm")
    case ["containerd", version]:
        print(containerd(version))
    case _:
        raise SystemExit(__doc__)
