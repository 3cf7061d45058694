"""The pytest entry point. Without --conformance-target it adds options and nothing else."""

import pytest

from conformance.options import FLAGS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "API conformance")
    group.addoption(
        "--conformance-target", metavar="TARGET", help="Judge the API that this TOML file describes."
    )
    for flag in FLAGS:
        name = f"--conformance-{flag.name}"
        if flag.metavar is None:
            group.addoption(name, action="store_true", help=flag.help)
        else:
            action = "append" if flag.repeatable else "store"
            group.addoption(name, action=action, type=flag.convert, metavar=flag.metavar, help=flag.help)


def pytest_configure(config: pytest.Config) -> None:
    # Every pytest run loads this module, so the rest is loaded only when it is wanted.
    if "conformance" in getattr(config, "workerinput", ()):
        from conformance.pytest_plugin.worker import Worker

        config.pluginmanager.register(Worker(config))
    elif config.option.conformance_target is not None and not config.option.help:
        from conformance.pytest_plugin.project import ProjectSession

        config.pluginmanager.register(ProjectSession(config))
