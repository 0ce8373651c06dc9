"""Chooses between simulated and emulated guests, which offer the same functions."""

import importlib

import host

guests = importlib.import_module("emulated" if host.node()["qemu"] else "simulated")
