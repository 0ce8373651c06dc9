"""The settings that kubeasz gives kubelet and kube-proxy."""

Settings = dict[str, object]


def kubelet(ssl: str, resolver: str) -> Settings:
    access = {
        "address": "0.0.0.0",
        "port": 10250,
        "readOnlyPort": 0,
        "healthzBindAddress": "0.0.0.0",
        "healthzPort": 10248,
        "tlsCertFile": f"{ssl}/kubelet.pem",
        "tlsPrivateKeyFile": f"{ssl}/kubelet-key.pem",
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"cacheTTL": "2m0s", "enabled": True},
            "x509": {"clientCAFile": f"{ssl}/ca.pem"},
        },
        "authorization": {"mode": "Webhook", "webhook": {"cacheAuthorizedTTL": "5m0s", "cacheUnauthorizedTTL": "30s"}},
    }
    network = {
        "clusterDNS": [resolver],
        "clusterDomain": "cluster.local",
        "resolvConf": "/etc/resolv.conf",
        "hairpinMode": "hairpin-veth",
        "makeIPTablesUtilChains": True,
    }
    scarce = {"imagefs.available": "15%", "memory.available": "300Mi"}
    resources = {
        "cgroupDriver": "systemd",
        "cgroupsPerQOS": True,
        "enforceNodeAllocatable": ["pods"],
        "evictionHard": scarce | {"nodefs.available": "10%", "nodefs.inodesFree": "5%"},
        "failSwapOn": True,
        "maxPods": 110,
        "maxOpenFiles": 1000000,
        "oomScoreAdj": -999,
        "podPidsLimit": -1,
        "containerLogMaxFiles": 3,
        "containerLogMaxSize": "10Mi",
        "imageGCHighThresholdPercent": 85,
        "imageGCLowThresholdPercent": 80,
        "maxParallelImagePulls": 5,
        "serializeImagePulls": False,
    }
    pace = {
        "configMapAndSecretChangeDetectionStrategy": "Watch",
        "eventBurst": 10,
        "eventRecordQPS": 5,
        "kubeAPIBurst": 100,
        "kubeAPIQPS": 50,
        "evictionPressureTransitionPeriod": "5m0s",
        "fileCheckFrequency": "40s",
        "httpCheckFrequency": "40s",
        "imageMinimumGCAge": "2m0s",
        "nodeLeaseDurationSeconds": 40,
        "nodeStatusReportFrequency": "1m0s",
        "nodeStatusUpdateFrequency": "10s",
        "runtimeRequestTimeout": "2m0s",
        "streamingConnectionIdleTimeout": "4h0m0s",
        "syncFrequency": "1m0s",
    }
    kind = {"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1"}
    return kind | access | network | resources | pace


def proxy(pod_cidr: str, name: str) -> Settings:
    timeouts = dict.fromkeys(("minSyncPeriod", "tcpFinTimeout", "tcpTimeout", "udpTimeout"), "0s")
    tracking = {"tcpCloseWaitTimeout": "1h0m0s", "tcpEstablishedTimeout": "24h0m0s"}
    return {
        "kind": "KubeProxyConfiguration",
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "bindAddress": "0.0.0.0",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/kube-proxy.kubeconfig"},
        "clusterCIDR": pod_cidr,
        "conntrack": {"maxPerCore": 32768, "min": 131072, **tracking},
        "healthzBindAddress": "0.0.0.0:10256",
        "hostnameOverride": name,
        "metricsBindAddress": "0.0.0.0:10249",
        "mode": "ipvs",
        "ipvs": {"excludeCIDRs": None, "scheduler": "", "strictARP": False, "syncPeriod": "30s", **timeouts},
    }
