"""Threads, memory, devices, optional packages and files."""
