"""A small client of the Kubernetes API that holds a kubeconfig's credentials."""

import base64
import http.client
import json
import ssl
import tempfile
import threading
from pathlib import Path
from urllib.parse import urlsplit

import yaml


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


def material(section, key):
    if f"{key}-data" in section:
        return base64.b64decode(section[f"{key}-data"]).decode()
    return Path(section[key]).read_text()


class Api:
    def __init__(self, kubeconfig):
        config = yaml.safe_load(Path(kubeconfig).read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.server = urlsplit(cluster["server"]).netloc
        self.tls = ssl.create_default_context(cadata=material(cluster, "certificate-authority"))
        self.headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        if not self.headers:
            with tempfile.NamedTemporaryFile("w") as pair:
                pair.write(material(user, "client-certificate") + "\n" + material(user, "client-key"))
                pair.flush()
                self.tls.load_cert_chain(pair.name)
        self.threads = threading.local()

    def call(self, method, path, body=None):
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        if not hasattr(self.threads, "link"):
            self.threads.link = http.client.HTTPSConnection(self.server, context=self.tls, timeout=10)
        link = self.threads.link
        try:
            link.request(method, path, body and json.dumps(body), {"Content-Type": kind, **self.headers})
            answer = link.getresponse()
            text = answer.read().decode()
        except (OSError, http.client.HTTPException) as error:
            link.close()
            raise ApiError(0, error) from error
        if answer.status >= 400:
            raise ApiError(answer.status, text)
        return json.loads(text)

    def find(self, path):
        try:
            return self.call("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
