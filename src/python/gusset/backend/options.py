"""The `[gusset]` options."""

from __future__ import annotations

from enum import Enum

from pants.option.option_types import (
    BoolOption,
    DictOption,
    EnumOption,
    FloatOption,
    ShellStrListOption,
    StrListOption,
    StrOption,
)
from pants.option.subsystem import Subsystem

from gusset.errors import GussetError


class MissingHardware(Enum):
    SKIP = "skip"
    FAIL = "fail"


class SandboxMode(Enum):
    OFF = "off"
    AUTO = "auto"
    STRICT = "strict"


class GussetOptions(Subsystem):
    options_scope = "gusset"
    help = "Hermetic builds and tests for JAX and PyTorch."

    index_url = StrOption(
        default="",
        help="The package index or mirror. By default: `PIP_INDEX_URL`, `UV_DEFAULT_INDEX`, the "
        "`index-url` in pip.conf, then pip's own default. It enters no lock and no cache key. "
        "Credentials may be in the URL or in `~/.netrc`.",
    )
    indexes = DictOption[str](
        help="Other indexes, as `{name: URL}`, for a stack's `package_indexes`. Locks hold only "
        "the names. Credentials may be in the URL, in `~/.netrc`, or in "
        "`UV_INDEX_<NAME>_USERNAME` and `UV_INDEX_<NAME>_PASSWORD`.",
    )
    conda_channel = StrOption(
        default="",
        advanced=True,
        help="The URL of a mirror of conda-forge, from which interpreters come. By default it "
        "follows conda's `channel_alias`.",
    )
    debian_mirror = StrOption(
        default="",
        help="The Debian mirror for `debian_base`. By default, the one in apt's sources, or else "
        "Debian's own.",
    )
    debian_security_mirror = StrOption(
        default="",
        advanced=True,
        help="The mirror of Debian's security archive. By default, the one in apt's sources, or "
        "else the Debian mirror's URL with `-security` added.",
    )
    debian_archives = StrListOption(
        advanced=True,
        help="Mirrors that keep old files. They are tried in turn for a pinned Debian package that "
        "the mirror has dropped. Each is the URL of a directory that holds `pool/`.",
    )
    debian_keyring = StrOption(
        default="",
        advanced=True,
        help="The absolute path of the keyring that must have signed the Debian mirror's lists, "
        "or `none` to check neither their signatures nor their dates. By default, Debian's keys.",
    )
    upgrade = StrListOption(
        help="For `generate-lockfiles`: move these packages to their newest versions, and others "
        "only where that needs it. `python` names the interpreter.",
    )
    keep_pins = BoolOption(
        default=False,
        help="For `generate-lockfiles`: keep every pinned version that the requirements allow.",
    )
    source = StrListOption(
        help="Replace a `git_source` for this run and leave its lock alone: `NAME=URL#REF`, "
        "`NAME=#REF`, or `NAME=PATH` for a checkout with its uncommitted changes. Its patches "
        "still apply, and its dependencies stay as locked.",
    )
    missing_hardware = EnumOption(
        default=MissingHardware.SKIP,
        help="What becomes of a test whose devices this machine lacks. With `skip` it is counted "
        "as not run; a run that asks for `--tag=gpu` or `--tag=tpu` and can run none of those "
        "tests fails all the same. With `fail`, each such test fails.",
    )
    sandbox = EnumOption(
        default=SandboxMode.AUTO,
        help="Whether tests, local workloads and source builds run in a sandbox, where they see a "
        "locked Debian base and nothing of this machine. Where namespaces are forbidden, `auto` "
        "runs without one and says so, and `strict` fails.",
    )
    sandbox_base = StrOption(
        default="",
        help="The address of the `debian_base` whose suite and packages the sandbox has. By "
        "default the repository's only one, or else a plain `debian_base`.",
    )
    shell = BoolOption(
        default=False,
        help="For `test --debug`: start a shell where pytest would start, with all that it has.",
    )
    keep_writes = BoolOption(
        default=False,
        help="For `test`: copy back what the tests wrote or deleted among the repository's files, "
        "as to update snapshots. Files that git ignores are left alone, and nothing is cached.",
    )
    default_stack = StrOption(
        default="",
        help="The name or address of the stack for `run FILE`, `repl` and `check`, where the "
        "target names none. A repository with one stack needs no default.",
    )
    devices = FloatOption(
        default=None,
        help="For `run FILE` and `repl`: lease this many devices, like a test's `devices`, and "
        "wait if they are taken. 0 means the CPU. By default the program sees all of the "
        "machine's devices, and leases none.",
    )
    run_with_pex = BoolOption(
        default=False,
        advanced=True,
        help="Leave `run FILE` and `repl` to Pants, which downloads Pex and uses no stack.",
    )
    nightly = BoolOption(
        default=False,
        help=(
            "Also run the tests tagged `nightly`, which are otherwise left out. So does "
            "`--tag=nightly`."
        ),
    )
    cluster = StrOption(
        default="",
        help="The `kubernetes_cluster` or `slurm_cluster` to run workloads on, by name or address.",
    )
    test_cluster = StrOption(
        default="",
        help="The `kubernetes_cluster` or `slurm_cluster` for the `accelerator_tests` whose "
        'devices this machine lacks. One with `accelerator="cpu"` takes all CPU tests instead.',
    )
    dry_run = BoolOption(
        default=False,
        help="For `test`: print exactly what each workload would submit, and run nothing.",
    )
    artifact_url = StrOption(
        default="",
        help="Where to copy each workload's logs and outputs, below the name of its run: a "
        "`gs://`, `s3://` or `file://` URL. It enters no cache key.",
    )
    base = StrListOption(
        help="Build on another image for this run and leave the locks alone. `NAME=REFERENCE` "
        "replaces the `base_image` or `debian_base` of that name, and `REFERENCE` alone replaces "
        "them all.",
    )
    test_image = StrOption(
        default="",
        help="Run every test that has an `image` in this one instead: the address of an "
        "`accelerator_image`, or a reference such as `registry.example.com/team/jax:rc1`.",
    )
    registry = StrOption(
        default="",
        help="Where `publish` pushes: a host and an optional path, as in "
        "`registry.example.com/team`. Each image's `repository` is appended. Credentials come "
        "from `docker login`.",
    )
    image_tags = StrListOption(
        help="For `publish`: tags to use instead of each image's `image_tags`, in the same syntax.",
    )
    rebuild = BoolOption(
        default=False,
        help="For `publish`: take no layer on the word of an earlier image in the registry. Make "
        "them all on this machine, and fail if such an image disagrees.",
    )
    registry_mirrors = DictOption[str](
        advanced=True,
        help="Where to pull from instead of a registry, as `{HOST: HOST_AND_OPTIONAL_PATH}`. "
        "Mirrors enter no lock and no image.",
    )
    plain_http_registries = StrListOption(
        advanced=True,
        help="Registries, as `HOST[:PORT]`, that may be reached without TLS. Loopback always may.",
    )
    image_archive = BoolOption(
        default=False,
        help="For `package`: also write each image as a tar file, for `docker load`.",
    )
    container_runtime = StrOption(
        default="",
        help="`docker`, `podman`, or the path of either. By default, the first of the two that is "
        "on `PATH` and answers.",
    )
    container_args = ShellStrListOption(
        help="For `run`: more arguments for `docker run`, such as `'--env HF_TOKEN -p 6006:6006'`.",
    )
    shm_size = StrOption(
        default="16g",
        help="The size of `/dev/shm` in containers. It is a limit, and takes no memory until "
        "used. The runtimes' own 64 MB is too little for NCCL and for PyTorch's data loaders.",
    )

    @property
    def source_overrides(self) -> dict[str, str]:
        return {name: value for name, _, value in (each.partition("=") for each in self.source)}

    @property
    def devices_to_lease(self) -> float | None:
        count = self.devices
        if count is not None and not (0 <= count < 1 or (count >= 1 and count % 1 == 0)):
            raise GussetError(
                f"--gusset-devices is {count:g}. Give a whole number from 0 up, or a fraction "
                "below 1."
            )
        return count
