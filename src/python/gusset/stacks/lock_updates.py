"""Steps shared by the locking of stacks and bases: reading the old lock, and reporting changes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gusset.errors import GussetError
from gusset.model.locking import Policy
from gusset.model.platforms import AMD64, PLATFORMS, Platform, host_platform
from gusset.model.stacks.lockfile import Lock, MissingError, NewerFormatError
from gusset.store.context import Context


@dataclass(frozen=True)
class GeneratedLock:
    files: Mapping[str, bytes]
    report: str = ""
    names: frozenset[str] = frozenset()  # All that it pins, to check `--gusset-upgrade` against.


def merge(parts: list[GeneratedLock]) -> GeneratedLock:
    return GeneratedLock(
        {name: content for part in parts for name, content in part.files.items()},
        "\n".join(part.report for part in parts if part.report),
        frozenset(name for part in parts for name in part.names),
    )


def for_each_host(
    context: Context, old: Lock, others: Iterable[str], lock: Callable[[Platform], GeneratedLock]
) -> GeneratedLock:
    """Lock for this machine, and then for the other platforms. A new one of those may fail."""
    parts = [lock(host_platform())]
    for name in sorted(set(others) - {host_platform().name}):
        try:
            parts.append(lock(PLATFORMS[name]))
        except NewerFormatError:
            raise
        except GussetError as error:
            if any((slug := PLATFORMS[name].slug) in file for file in old.files):
                raise GussetError(
                    f"{error}\nTo lock without {name}, delete the files of "
                    f"{old.owner.lock_directory} that have {slug} in their names."
                ) from None
            context.progress.warn(
                f"{error}\nIt is locked without {name}, so it cannot be used there."
            )
    return merge(parts)


def title_suffix(platform: Platform) -> str:
    return "" if platform == AMD64 else f" on {platform.name}"


def previous[**P, T](
    policy: Policy, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T | None:
    """Read a part of the old lock. Return None if it is missing, or damaged and not to be kept."""
    try:
        return read(*args, **kwargs)
    except MissingError:
        return None
    except NewerFormatError:
        raise
    except GussetError as error:
        if not policy.keeps_pins:
            return None
        raise GussetError(
            f"{error.problem.cause}\nIts pins cannot be kept. Restore it from git, or run "
            "generate-lockfiles without --gusset-keep-pins and --gusset-upgrade."
        ) from None


def report_changes(title: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
    """List each name that was added, removed or moved to another version."""
    lines = []
    for name in sorted({*old, *new}):
        if name not in old:
            lines.append(f"+ {name} {new[name]}")
        elif name not in new:
            lines.append(f"- {name} {old[name]}")
        elif old[name] != new[name]:
            lines.append(f"  {name} {old[name]} -> {new[name]}")
    return "\n  ".join([f"{title}: {f'{len(lines)} changed' if lines else 'no changes'}", *lines])
