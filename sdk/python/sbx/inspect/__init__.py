"""The sandbox provider `sbx` for Inspect, which finds it through an entry point."""

from ._environment import SbxSandboxEnvironment

__all__ = ["SbxSandboxEnvironment"]
