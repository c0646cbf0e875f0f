"""Has Pants pass over the links that it cannot follow. One would fail every glob that meets it."""

import logging
from typing import Any

from pants.option.global_options import GlobalOptions

from gusset.backend import working_tree

logger = logging.getLogger(__name__)


def _ignored_with_links(root: str, options: Any) -> list[str]:
    if links := working_tree.unfollowable_links(root, options):
        logger.info(f"No target can own what lies behind these links: {', '.join(links[:5])}")
    return [*working_tree.pants_ignored(root, options), *map(working_tree.literal, links)]


def apply() -> None:
    GlobalOptions.compute_pants_ignore = staticmethod(_ignored_with_links)  # type: ignore[method-assign]
