"""Which variables are secrets. Only their names are in a cache key."""

import re
from collections.abc import Iterable, Mapping

from gusset.errors import GussetError

# Those of Hugging Face, GitHub, AWS, OpenAI and Anthropic.
TOKEN = (
    r"\b(hf_[A-Za-z0-9]{34}|gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60,}|AKIA[A-Z2-7]{16}"
    r"|sk-(proj|ant)-[\w-]{40,})\b"
)
_KEY = re.compile(rf"{TOKEN}|\b(sk-\w{{48}}|glpat-[\w-]{{20}})|-----BEGIN [A-Z0-9 ]*PRIVATE KEY")
# In a URL, or in a database's connection string.
_LOGIN = re.compile(r"(?i)://([^/@\s]*:[^/@\s]+|[^/@\s]{20,})@|;\s*(\w*Key|Password|Pwd)=")
_NAME = re.compile(
    r"(?i)(.*_)?(SECRET|PASS|\w*PASS(WORD|WD|PHRASE)|\w+_PWD"
    r"|(API|ACCESS|ACCOUNT|LICENSE|PRIVATE|SECRET)_?KEY(_ID|_BASE)?)(_?\d+)?"
)
_NAME_OF_A_TOKEN = re.compile(r"(?i)(.*_)?(TOKEN(_READ|_WRITE)?|PAT)(_?\d+)?")
# So not a tokenizer's `</s>`, a number or a pattern.
_TOKEN_TEXT = re.compile(r"(?![\d.]+$)[\w.~+/=:|@#%!$-]{6,}")
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off")


def is_credential(name: str, value: str) -> bool:
    return bool(
        (_NAME.fullmatch(name) and value.lower() not in _SWITCHES)
        or (_NAME_OF_A_TOKEN.fullmatch(name) and _TOKEN_TEXT.fullmatch(value))
        or _KEY.search(value)
        or _LOGIN.search(value)
    )


def credentials_among(
    user: str, variables: Mapping[str, str], environ: Mapping[str, str]
) -> set[str]:
    """Name the variables that hold credentials from the user's environment.

    A value that the repository spells out is a stand-in, unless it has the form of a real key.
    """
    found = {name for name, value in variables.items() if is_credential(name, value)}
    copied = {name for name in found if environ.get(name) == variables[name]}
    if written := sorted(name for name in found - copied if _KEY.search(variables[name])):
        raise GussetError(
            f"{user} sets {written[0]} to a credential, which would reach cache keys.\nSet it "
            f'where you run ./pants instead, and give the target secrets=["{written[0]}"].'
        )
    return copied


def secret_values(user: str, names: Iterable[str], environ: Mapping[str, str]) -> dict[str, str]:
    if missing := [name for name in names if not environ.get(name)]:
        raise GussetError(
            f"{user} needs the secret {', '.join(missing)}, which is unset or empty.\n"
            f"Set it where you run ./pants, as in: export {missing[0]}=..."
        )
    return {name: environ[name] for name in names}
