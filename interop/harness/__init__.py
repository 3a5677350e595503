"""Real servers and Google's real clients, for the tests beside this package."""

import os

# Read once, when gRPC is first imported. Children only ever exec, so need no fork handlers.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["GRPC_VERBOSITY"] = "ERROR"

PROJECT = "project"
INSTANCE = "instance"


def program(name: str) -> str:
    """The path of a program such as `ebla` or `cbt`, as `cargo xtask` found or built it."""
    variable = f"INTEROP_{name.upper()}"
    if variable not in os.environ:
        raise RuntimeError(f"{variable} is not set: run this through `cargo xtask`")
    return os.environ[variable]
