"""Google's `cbt` tool, and a reader for the rows that it prints."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from harness import INSTANCE, PROJECT, program
from harness.cells import Cell
from harness.server import Server

_ROW_RULE = b"-" * 40 + b"\n"
_COLUMN = re.compile(rb"  (.+?):(.*?) *@ (\d{4})/(\d\d)/(\d\d-[\d:.]+)\n")
_ESCAPE = re.compile(rb"\\(?:\\|u([0-9a-f]{4})|U([0-9a-f]{8}))")


class Cbt:
    def __init__(self, server: Server) -> None:
        # Unless it is given a credentials file, cbt asks gcloud for one. It never reads this one.
        flags = ["-project", PROJECT, "-instance", INSTANCE, "-creds", os.devnull]
        self._command = [program("cbt"), *flags]
        self._environment = {**os.environ, "BIGTABLE_EMULATOR_HOST": server.address, "TZ": "UTC"}

    def run(self, *args: str | bytes) -> str:
        """What a command that must succeed prints."""
        result = self._complete(args)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def fail(self, *args: str | bytes) -> str:
        """The complaint of a command that must fail."""
        result = self._complete(args)
        assert result.returncode != 0, result.stdout
        return result.stderr

    def cells(self, *args: str | bytes) -> Iterator[Cell]:
        """The cells that `read` or `lookup` prints, as it prints them."""
        command = [*self._command, *args]
        with subprocess.Popen(command, env=self._environment, stdout=subprocess.PIPE) as cbt:
            assert cbt.stdout
            yield from _parse(cbt.stdout)
        assert cbt.returncode == 0, f"cbt ended with status {cbt.returncode}"

    def _complete(self, args: Iterable[str | bytes]) -> subprocess.CompletedProcess[str]:
        command = [*self._command, *args]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True)


def _parse(lines: Iterator[bytes]) -> Iterator[Cell]:
    key = b""
    for line in lines:
        if line == _ROW_RULE:
            key = next(lines).removesuffix(b"\n")
        elif line != b"\n":
            column = _COLUMN.fullmatch(line)
            assert column, f"cbt printed {line[:200]!r}"
            family, qualifier, *time = column.groups()
            age = datetime.fromisoformat(b"-".join(time).decode()) - datetime(1970, 1, 1)
            micros = age // timedelta(microseconds=1)
            yield Cell(key, family.decode(), qualifier, micros, _unquote(next(lines).strip()))


def _unquote(quoted: bytes) -> bytes:
    """Undoes Go's `%q`. Python's escapes are the same, but Go's `\\u` stands for UTF-8 bytes."""

    def to_utf8(escape: re.Match[bytes]) -> bytes:
        digits = escape[1] or escape[2]
        return chr(int(digits, 16)).encode() if digits else escape[0]

    return _ESCAPE.sub(to_utf8, quoted[1:-1]).decode("unicode_escape").encode("latin-1")
