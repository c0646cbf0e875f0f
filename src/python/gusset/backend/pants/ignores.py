"""Has Pants see the files that git has, and pass over the links that it cannot follow.

By itself it reads no .gitignore but the top one, and such a link fails every glob that meets it.
"""

import logging
from typing import Any

from pants.option.global_options import GlobalOptions

from gusset.backend import working_tree

logger = logging.getLogger(__name__)


def _ignores(root: str, options: Any) -> list[str]:
    tree = working_tree.current(root, options)
    if links := tree.unfollowable_links:
        logger.info(f"No target can own what lies behind these links: {', '.join(links[:5])}")
    return list(tree.ignores)


def apply() -> None:
    GlobalOptions.compute_pants_ignore = staticmethod(_ignores)  # type: ignore[method-assign]
