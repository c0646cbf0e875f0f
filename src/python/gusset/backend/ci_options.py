"""The `[gusset-ci]` options."""

from typing import Any

from pants.option.option_types import DictOption, IntOption, StrListOption, StrOption
from pants.option.subsystem import Subsystem


class CiOptions(Subsystem):
    options_scope = "gusset-ci"
    help = "How `./gusset matrix` divides tests among CI runners."

    runners = DictOption[Any](
        default={
            "cpu": {"labels": ["ubuntu-24.04"]},
            **{kind: {"labels": ["self-hosted", kind]} for kind in ("gpu", "tpu")},
        },
        help="Your kinds of runner, by name. Each has `labels`, and `hardware` (`cpu`, `gpu`, "
        "`amdgpu` or `tpu`) unless its name starts with that. With `devices`, `memory_gb` and "
        "`compute_capability` it gets only tests that need no more. With `cluster` it gets only "
        "workloads, and submits them there. A test goes to the smallest runner that suits it.",
    )
    shard_size = IntOption(default=40, help="A runner with more tests than this is sharded.")
    max_shards = IntOption(default=8, help="The most lanes for one kind of runner.")
    global_inputs = StrListOption(
        default=["pants", "pants.toml", "3rdparty/gusset.zip"],
        help="Files that no target depends on and that can change any result, as git pathspecs. "
        "If one of them changed, `--changed-since` selects every test and image.",
    )
    lane = StrOption(
        default="",
        advanced=True,
        help="The lane that this run's results are filed under. `./gusset lane` sets it.",
    )
