"""The whole Webtable survives SIGKILL byte for byte, and compacts to a fraction of its pages.

`cargo xtask webtable` runs this, with the folder of pages as its argument. It adds `--rust-docs`
for the Rust toolchain's docs, the only pages whose compression has a target.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from google.cloud.bigtable.data import ReadRowsQuery
from google.cloud.bigtable.data.row_filters import FamilyNameRegexFilter

from harness import program
from harness.cbt import Cbt
from harness.cells import Cell, from_rows
from harness.python_client import Clients, Table
from harness.server import Ebla

TABLE = "webtable"
URL, KEY_PREFIX = "https://docs.example.com/", "com.example.docs/"
COMPRESSION_MIN = 15
# cbt takes a row only within one message, of 4 MiB at most. The key and the framing need room too.
CBT_PAGE_BYTES_MAX = (4 << 20) - 1000


@contextlib.contextmanager
def timed(step: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    print(f"{time.monotonic() - started:6.1f} s  {step}", flush=True)


def load(server: Ebla, site: Path) -> int:
    """Runs the example's loader, and returns how many links it wrote."""
    command = [program("webtable"), "load", str(site), "--url", URL, *server.flags]
    report = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    links = re.search(r"(\d+) links", report)
    assert links, f"the loader printed {report!r}"
    return int(links[1])


def compare(cells: Iterable[Cell], pages: dict[str, Path]) -> None:
    """Fails unless the cells are the pages, each exactly once."""
    unseen = dict(pages)
    for cell in cells:
        page = unseen.pop(unquote(cell.key.decode()), None)
        assert page, f"{cell.key!r} is no page, or came twice"
        assert (cell.family, cell.qualifier) == ("contents", b""), f"{cell.key!r} has a stray cell"
        assert cell.value == page.read_bytes(), f"{cell.key!r} differs from {page}"
    assert not unseen, f"{len(unseen)} pages are missing, such as {min(unseen)}"


def cbt_pages(server: Ebla, but: list[str]) -> Iterator[Cell]:
    """The pages that `cbt` reads from the ranges around some keys."""
    gaps = sorted(quote(key) for key in but)
    # An argument cannot hold NUL, and no key does, so nothing lies between `key` and `key\\x01`.
    for start, end in zip(["", *(f"{key}\x01" for key in gaps)], [*gaps, ""], strict=True):
        yield from Cbt(server).cells(
            "read", TABLE, "columns=contents:", f"start={start}", f"end={end}"
        )


def verify(server: Ebla, pages: dict[str, Path], links: int) -> None:
    small = {key: it for key, it in pages.items() if it.stat().st_size <= CBT_PAGE_BYTES_MAX}
    large = [key for key in pages if key not in small]
    with timed(f"cbt read {len(small):,} pages, byte for byte; {len(large)} are past its 4 MiB"):
        compare(cbt_pages(server, but=large), small)
    with Clients(server) as clients:
        table = Table(clients, TABLE)
        with timed(f"Python read {len(pages):,} pages, byte for byte"):
            query = ReadRowsQuery(row_filter=FamilyNameRegexFilter("contents"))
            compare(from_rows(table.data.read_rows_stream(query)), pages)
        with timed(f"Python counted {links:,} links"):
            # A cell without its value is one chunk.
            anchors = [{"family_name_regex_filter": "anchor"}, {"strip_value_transformer": True}]
            responses = table.call("read_rows", filter={"chain": {"filters": anchors}})
            found = sum(len(response.chunks) for response in responses)
            assert found == links, f"{links} links were loaded, but {found} are stored"


def stored_bytes(folder: Path) -> int:
    """The size of a folder's files: their length or their disk blocks, whichever is more."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum(max(file.st_size, file.st_blocks * 512) for file in files)


def main(site: Path, folder: Path, is_rust_docs: bool) -> None:
    files = (it for it in site.rglob("*") if it.suffix in (".html", ".htm") and it.is_file())
    pages = {KEY_PREFIX + file.relative_to(site).as_posix(): file for file in files}
    page_bytes = sum(page.stat().st_size for page in pages.values())

    with Ebla(folder) as server:
        with timed(f"loaded {site}"):
            links = load(server, site)
        server.kill()

    with timed("started again after SIGKILL"):
        server = Ebla(folder)
    with server:
        verify(server, pages, links)
        with timed("compacted and stopped"):
            server.compact(TABLE)
            server.stop()
    folder_bytes = stored_bytes(folder)

    with Ebla(folder) as server:
        verify(server, pages, links)
        server.stop()

    print(
        f"The folder holds {page_bytes:,} bytes of pages, and their links, in {folder_bytes:,} "
        f"bytes: 1/{page_bytes / folder_bytes:.1f}."
    )
    if is_rust_docs and folder_bytes * COMPRESSION_MIN > page_bytes:
        sys.exit(f"error: the folder is larger than 1/{COMPRESSION_MIN} of its pages")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ebla-webtable-") as scratch:
        main(Path(sys.argv[1]), Path(scratch), is_rust_docs="--rust-docs" in sys.argv[2:])
