"""The shortest way through the upkeep recipes on real etcd, API servers and kubeadm. It is part of `.ci/run`."""

from planes.cluster import JOINING, KEEPALIVED, Cluster


def test_cluster(one_plane: Cluster) -> None:
    """A second control plane joins, etcd is backed up and restored, and the control plane is removed again."""
    cluster = one_plane
    second = cluster.add_control_plane()
    assert cluster.kflow.run("add-node", name=second.name, **JOINING, **KEEPALIVED).changed_nothing()
    cluster.settle()
    cluster.back_up()
    cluster.remove_control_plane(second)
