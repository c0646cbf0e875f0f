"""The `pam-auth-update` program, without whose files `su`, `sudo` and `sshd` refuse everyone."""

from string import Template

from gusset.debian import control
from gusset.debian.scripts.calls import Call

_PROFILES = "usr/share/pam-configs"
_STACKS = ("auth", "account", "password", "session", "session-noninteractive")


def update(call: Call) -> None:
    tree = call.tree
    texts = (tree.text(f"{_PROFILES}/{name}") for name in tree.names(_PROFILES))
    profiles = [profile for text in texts for profile in control.paragraphs(text.splitlines())]
    enabled = [profile for profile in profiles if profile.get("Default") == "yes"]
    enabled.sort(key=lambda profile: -int(profile["Priority"]))
    for stack in _STACKS:
        kind = stack.partition("-")[0]
        own = [p for p in enabled if kind == stack or p.get("Session-Interactive-Only") != "yes"]
        primary = _rules(own, kind.title(), "Primary") or ["[default=1] pam_permit.so"]
        jumps = [rule.replace("=end", f"={len(primary) - n}") for n, rule in enumerate(primary)]
        blocks = {"primary": jumps, "additional": _rules(own, kind.title(), "Additional")}
        values = {
            f"{stack.replace('-noninteractive', '_nonint')}_{name}": "\n".join(
                f"{kind}\t{rule}" for rule in rules
            )
            for name, rules in blocks.items()
        }
        template = Template(tree.text(f"usr/share/pam/common-{stack}"))
        tree.write(f"etc/pam.d/common-{stack}", template.safe_substitute(values))


def _rules(profiles: list[dict[str, str]], kind: str, block: str) -> list[str]:
    rules: list[str] = []
    for profile in (profile for profile in profiles if profile.get(f"{kind}-Type") == block):
        later = profile.get(kind) or profile.get(f"{kind}-Final", "")
        rules += (later if rules else profile.get(f"{kind}-Initial", later)).strip().splitlines()
    return rules
