"""Tracing: running a Python function once, on stand-ins, to write it as a program."""
