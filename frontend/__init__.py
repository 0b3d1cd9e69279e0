"""Reads kernel IR, PTX and CUDA C++ into a module."""

from .reader import read

__all__ = ["read"]
