"""Imports what Node keeps beside its sessions."""
