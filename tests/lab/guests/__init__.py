"""Emulated guests, their closed network, and a Proxmox host that boots them."""
