"""The steps that a release takes when it is recorded, and that the tests take again."""

import hashlib
import json
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.gusset.promises import archives, toys
from tests.support.servers import FileServer, Index

RELEASES = Path(__file__).parent / "releases"

# Not `envs`: those are links into these, with files that each release adds for itself.
STORE_KINDS = ("blobs", "bytecode", "checkouts", "git", "pythons", "wheels")


@contextmanager
def toy_world(repo, release, *wheels):
    """Declare a release's toy project, and serve its packages and git sources.

    Yields the server, still empty, that stands for both Debian's mirror and the registry.
    """
    with ExitStack() as servers:
        main, named = Index(*toys.main_index(), *wheels), Index(*toys.named_index())
        mirror = FileServer()
        for server in (main, named, mirror):
            servers.callback(server.stop)
        repo.reset(main)
        archives.unpack(release / "declared.txt", repo.root)
        repositories = repo.home / "upstream"
        toys.make_repositories(repositories)
        repo.environ.update(
            PANTS_GUSSET_INDEXES=json.dumps({"special": named.url}),
            PANTS_GUSSET_DEBIAN_MIRROR=mirror.origin,
            PANTS_GUSSET_DEBIAN_KEYRING="none",
            PANTS_GUSSET_REGISTRY_MIRRORS=json.dumps(
                {"registry.invalid": mirror.origin.removeprefix("http://")}
            ),
            GIT_CONFIG_COUNT="1",
            GIT_CONFIG_KEY_0=f"url.{repositories}/.insteadOf",
            GIT_CONFIG_VALUE_0=toys.GIT_URL,
        )
        yield mirror


def store_downloads(repo):
    """With these in the store, their locks need neither a Hub nor the server of the file."""
    for content in (*toys.MODEL.values(), toys.CORPUS):
        repo.store.blob(hashlib.sha256(content).hexdigest()).write_bytes(content)


def fill_store(repo):
    """Fetch the stacks. Returns the store's entries, with the seal of each unpacked wheel.

    The seals of other entries depend on where the store is.
    """
    repo.gusset("cache", "fetch", "plain", "parent", "child")
    store, lines = Path(repo.environ["GUSSET_CACHE"]), []
    for kind in STORE_KINDS:
        for entry in sorted(store.glob(f"*/{kind}/*")):
            seal = f" {(entry / '.gusset-seal').read_text()}" if kind == "wheels" else ""
            lines.append(f"{entry.relative_to(store)}{seal}")
    return lines
