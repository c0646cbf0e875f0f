"""The releases of Pants that Gusset runs on."""

OWN = "2.17.1"  # The one that ./pants installs.
_OTHERS = ("2.32.", "2.33.")


def is_supported(version: str) -> bool:
    return version == OWN or version.startswith(_OTHERS)


def refusal(version: str) -> str:
    return (
        f"This repository uses Pants {version}, which Gusset does not support: it runs on Pants "
        f"{OWN}, 2.32 and 2.33.\nSet pants_version to one of those, or give the code that needs "
        "Gusset a build root of its own with `gusset init DIRECTORY`."
    )
