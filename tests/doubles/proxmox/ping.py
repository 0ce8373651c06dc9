"""A double of ping for simulated guests, which sends nothing."""

import sys

import host
from guests import guests
from options import IPV4, NUMBER, parse


def run(words: list[str]) -> None:
    address = parse(words[-1:] + words[:-1], {"address": IPV4}, {"c": NUMBER, "W": NUMBER})["address"]
    running = [host.config(vmid).get("ipconfig0", "") for vmid in host.vmids() if guests.is_running(vmid)]
    answers = address in host.node()["answering"] or any(text.startswith(f"ip={address}/") for text in running)
    sys.exit(0 if answers else 1)
