"""`./gusset why`."""

import os

from gusset.files import size_text
from tests.support.wheels import wheel


def test_it_shows_chains_and_sizes_without_a_download(repo, index):
    large = wheel("large-one", files={"large.bin": os.urandom(2_000_000)})
    index.add(
        large,
        wheel("middle", requires=["large-one", "top"]),  # A cycle.
        wheel("top", requires=["middle"]),
        wheel("other", requires=["large-one"]),
    )
    stacks = """
        accelerator_stack(name="a", accelerator="cpu", requirements=["top", "other", "large_one"])
        accelerator_stack(name="b", accelerator="cpu", requirements=["top"], excludes=["large-one"])
        accelerator_stack(name="c", accelerator="cpu")
    """
    repo.write({"toy/BUILD": stacks})
    repo.lock("a", "b", "c")
    before = index.sent
    assert repo.gusset("why", "Large_One").stdout.splitlines() == [
        f"toy:a: large-one 1.0, {size_text(len(large.content))} wheel",
        "  large-one is required itself",
        "  other -> large-one",
        "  top -> middle -> large-one",
        "toy:b: no large-one, because it is in `excludes`",
        "Not in toy:c.",
    ]
    assert index.sent - before < 10_000
    lines = repo.gusset("why", "pluggy", "--stack=c").stdout.splitlines()
    assert lines[1:] == ["  pytest -> pluggy (for tests)"]
    assert "Did you mean 'middle'?" in repo.gusset("why", "midle", fails=True).output

    # Neither a stale lock nor a file that is gone hides the rest.
    del index.files[index.path_of(large)]
    repo.write({"toy/BUILD": stacks.replace('["top"]', '["other"]')})
    result = repo.gusset("why", "large-one", fails=True)
    assert "size unknown" in result.stdout and "other -> large-one" in result.stdout
    assert "./pants generate-lockfiles --resolve=b" in result.output
