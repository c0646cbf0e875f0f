"""The `[gusset]` options."""

from __future__ import annotations

from enum import Enum

from pants.option.option_types import BoolOption, DictOption, EnumOption, StrListOption, StrOption
from pants.option.subsystem import Subsystem
from pants.util.strutil import softwrap


class MissingHardware(Enum):
    SKIP = "skip"
    FAIL = "fail"


class GussetOptions(Subsystem):
    options_scope = "gusset"
    help = "Hermetic builds and tests for JAX and PyTorch."

    index_url = StrOption(
        default="",
        help=softwrap(
            """
            The package index or mirror. By default: `PIP_INDEX_URL`, `UV_DEFAULT_INDEX`, the
            `index-url` in pip.conf, then pip's own default. It enters no lock and no cache key.
            Credentials may be in the URL or in `~/.netrc`.
            """
        ),
    )
    indexes = DictOption[str](
        help=softwrap(
            """
            Other indexes, as `{name: URL}`, for a stack's `package_indexes`. Locks hold only the
            names. Credentials may be in the URL, in `~/.netrc`, or in `UV_INDEX_<NAME>_USERNAME`
            and `UV_INDEX_<NAME>_PASSWORD`.
            """
        ),
    )
    conda_channel = StrOption(
        default="",
        advanced=True,
        help=softwrap(
            """
            The URL of a mirror of conda-forge, from which interpreters come. By default it follows
            conda's `channel_alias`.
            """
        ),
    )
    debian_mirror = StrOption(
        default="",
        help="The Debian mirror for `debian_base`. By default, the one in apt's sources.",
    )
    debian_keyring = StrOption(
        default="",
        advanced=True,
        help=softwrap(
            """
            The absolute path of the keyring that must have signed the Debian mirror's lists, or
            `none`. By default, Debian's archive keyring if it is installed.
            """
        ),
    )
    upgrade = StrListOption(
        help=softwrap(
            """
            For `generate-lockfiles`: move these packages to their newest versions, and others only
            where that needs it. `python` names the interpreter.
            """
        ),
    )
    keep_pins = BoolOption(
        default=False,
        help="For `generate-lockfiles`: keep every pinned version that the requirements allow.",
    )
    source = StrListOption(
        help=softwrap(
            """
            Replace a `git_source` for this run and leave its lock alone: `NAME=URL#REF`,
            `NAME=#REF`, or `NAME=PATH` for a checkout with its uncommitted changes. Its patches
            still apply, and its dependencies stay as locked.
            """
        ),
    )
    missing_hardware = EnumOption(
        default=MissingHardware.SKIP,
        help=softwrap(
            """
            What becomes of a test whose devices this machine lacks. With `skip` it is counted as
            not run; a run that asks for `--tag=gpu` or `--tag=tpu` and can run none of those tests
            fails all the same. With `fail`, each such test fails.
            """
        ),
    )
    nightly = BoolOption(
        default=False,
        help=(
            "Also run the tests tagged `nightly`, which are otherwise left out. So does "
            "`--tag=nightly`."
        ),
    )

    @property
    def source_overrides(self) -> dict[str, str]:
        return {name: value for name, _, value in (each.partition("=") for each in self.source)}
