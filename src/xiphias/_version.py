"""The release number, in a module of its own so that every layer and the build can read it."""

__version__ = "0.1.0"
