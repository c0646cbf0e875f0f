"""Which names a Markdown text shows, be it a release's manual or a step of the changelog."""

import re


def code_in(markdown):
    """Its blocks and spans of code. In prose, a name such as `test` is only a word."""
    return "\n".join(code for _, code in re.findall(r"(?s)(`+)(.+?)\1", markdown))


def shows(code, name):
    """Whether `code` has every part of an address, or of a name from `surface.py`."""

    def has(*spellings):
        return any(re.search(rf"(?<![\w-]){re.escape(s)}(?![\w-])", code) for s in spellings)

    kind, _, rest = name.partition(" ")
    if not rest:
        return has(re.sub(r"(\b[\w-]+):\1$", r"\1", name))  # `a/b:b` is also `a/b`.
    parts = [part for part in re.findall(r"[\w.-]+", rest) if part.strip(".X") and part != "takes"]
    if kind != "option":
        return all(has(part) for part in parts if part not in ("gusset", "arguments"))
    scope, key, *choices = (part.lstrip(".") for part in parts)
    flag = f"{scope}-{key}".replace("_", "-")
    variable = f"PANTS_{flag}".upper().replace("-", "_")
    in_table = has(f"[{scope}]") and re.search(rf"(?m)^{key}(\.add)? ?(=|$)", code)
    spellings = (f"[{scope}].{key}", f"[{scope}.{key}]", f"--{flag}", f"--no-{flag}", variable)
    return bool(in_table or has(*spellings)) and all(map(has, choices))
