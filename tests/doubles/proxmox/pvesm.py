"""A double of pvesm, which adds and removes directory storages."""

import os

import host
from host import Failure
from options import DNS_NAME, parse

STORAGE = {"storage": r"[a-z][a-z0-9_.-]*[a-z0-9]"}


def run(words: list[str]) -> None:
    storages = host.storages()
    match words:
        case ["add", "dir", *rest]:
            values = parse(rest, STORAGE, {"path": r"/[-/a-zA-Z0-9_.@]*", "content": "snippets", "nodes": DNS_NAME})
            name = values.pop("storage")
            if "path" not in values:
                raise Failure("missing value for required option 'path'")
            if name in storages:
                raise Failure(f"create storage failed: storage ID '{name}' already defined")
            values.setdefault("content", "images,rootdir")
            os.makedirs(os.path.join(values["path"], values["content"].split(",")[0]), exist_ok=True)
            storages[name] = {"type": "dir"} | values
        case ["remove", *rest]:
            name = parse(rest, STORAGE, {})["storage"]
            if storages.pop(name, None) is None:
                raise Failure(f"delete storage failed: storage '{name}' does not exist")
        case _:
            raise Failure(f"ERROR: unknown command 'pvesm {' '.join(words[:2])}'")
    host.save(host.path("storage.json"), storages)
