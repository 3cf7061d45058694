"""The release. The package itself imports most other modules, so they take it from here."""

__version__ = "0.2.0"
