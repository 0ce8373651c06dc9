"""Reads a command line as Proxmox's CLI handler does, against a table of each option's form."""

import re

from host import Failure

BOOLEAN = "[01]"
NUMBER = r"\d+"
NAME = r"[a-zA-Z][a-zA-Z0-9_.-]*"
IPV4 = r"(\d{1,3}\.){3}\d{1,3}"
LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"
DNS_NAME = rf"({LABEL}\.)*{LABEL}"
VMID = r"[1-9]\d{2,8}"
TEXT = r"(?s).*"


def invalid(option: str, reason: str) -> Failure:
    return Failure(f"400 Parameter verification failed.\n{option}: {reason}")


def parse(words: list[str], positional: dict[str, str], options: dict[str, str]) -> dict[str, str]:
    """Both tables map a name to a regular expression for its value."""
    if len(words) < len(positional) or any(word.startswith("--") for word in words[: len(positional)]):
        raise Failure("400 not enough arguments")
    values = dict(zip(positional, words, strict=False))
    rest = words[len(positional) :]
    while rest:
        word = rest.pop(0)
        if not word.startswith("-"):
            raise Failure("400 too many arguments")
        name, has_value, value = word.lstrip("-").partition("=")
        if name not in options:
            raise Failure(f"Unknown option: {name}\n400 unable to parse option")
        if has_value:
            values[name] = value
        elif options[name] == BOOLEAN and (not rest or rest[0].startswith("-")):
            values[name] = "1"
        elif rest:
            values[name] = rest.pop(0)
        else:
            raise Failure(f"Option {name} requires an argument\n400 unable to parse option")
    for name, value in values.items():
        if not re.fullmatch((positional | options)[name], value):
            raise invalid(name, f"invalid format - '{value}'")
    return values


def properties(text: str) -> dict[str, str]:
    """`a=1,b=2` as a map. A part with no `=` maps to an empty string."""
    return {part.partition("=")[0]: part.partition("=")[2] for part in text.split(",")}
