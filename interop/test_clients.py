"""Google's clients for other languages. Each has a suite in the folder of its name."""

import os
import subprocess
from pathlib import Path

import grpc
import pytest

from harness import program
from harness.proxy import CuttingProxy
from harness.server import Server

JUNIT = ["org.junit.platform.console.ConsoleLauncher", "execute", "--fail-if-no-tests"]


def command(suite: str) -> list[str]:
    """How to run what `cargo xtask` has built or installed for a suite."""
    match suite:
        case "go":
            return [program("go"), "-test.v", "-test.skip=TestProtected"]
        case "node":
            return ["env", f"NODE_PATH={program('node')}", "node", "--test"]
        case _:
            # The first tier of the compiler alone starts much sooner.
            java = ["java", "-XX:TieredStopAtLevel=1", "--class-path", program(suite)]
            return [*java, *JUNIT, "--scan-class-path", "--disable-ansi-colors"]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("suite", ["go", "hbase", "java", "node"])
def test_suite(server: Server, suite: str) -> None:
    with CuttingProxy(server) as proxy:
        hosts = {"BIGTABLE_EMULATOR_HOST": server.address, "INTEROP_CUTTING_HOST": proxy.address}
        folder = Path(__file__).with_name(suite)
        subprocess.run(command(suite), cwd=folder, env=os.environ | hosts, check=True)
        assert proxy.cuts, "no scan had to resume"


def test_a_list_of_addresses_needs_an_authority_of_its_own(server: Server) -> None:
    def ping(*options: tuple[str, str]) -> None:
        with grpc.insecure_channel(f"ipv4:{server.address},{server.address}", options) as channel:
            channel.unary_unary("/google.bigtable.v2.Bigtable/PingAndWarm", bytes, bytes)(b"")

    with pytest.raises(grpc.RpcError, match="RST_STREAM"):
        ping()
    ping(("grpc.default_authority", "ebla"))
