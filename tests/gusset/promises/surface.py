"""What Gusset offers, as its help shows it: one fact to a line, as `NAME` or `NAME = VALUE`."""

import json
import re

from tests.gusset.promises import manuals

REQUIRED = "(required)"


def facts(repo, provider=""):
    """With a `provider`, only the targets and options that this backend brings."""
    reference = json.loads(repo.pants("help-all").stdout)
    goals = reference["name_to_goal_info"]
    found = [f"goal {name}" for name, goal in goals.items() if goal["is_implemented"]]
    for describe, kind in ((_target, "name_to_target_type_info"), (_scope, "scope_to_help_info")):
        for each in reference[kind].values():
            if each["provider"].startswith(provider):
                found += describe(each)
    return sorted({*found, *_command(repo)})


def shown(all_facts, manual):
    """The facts whose names a manual shows, and those that their users had to give."""
    code = manuals.code_in(manual)
    for fact in all_facts:
        name, _, value = fact.partition(" = ")
        if manuals.shows(code, _owner(name) if value == REQUIRED else name):
            yield fact


def broken(released, current, changelog):
    """What is gone, different or newly required, and named in no step of the changelog."""
    before, now = (
        dict(fact.partition(" = ")[::2] for fact in each) for each in (released, current)
    )
    gone = before.keys() - now.keys()
    # One step serves for a target and all its fields.
    problems = {name: "is gone" for name in sorted(gone) if _owner(name) not in gone - {name}}
    for name, value in before.items():
        if name in now and value not in (now[name], REQUIRED):
            problems[name] = f"was {value or 'optional'}, and is {now[name]}"
    for name, value in now.items():
        if value == REQUIRED and name not in before and _owner(name) in before:
            problems[name] = "is new, and required"
    steps = [manuals.code_in(step) for step in changelog.split("\n- ")]
    return [
        f"{name} {problem}"
        for name, problem in problems.items()
        if not any(manuals.shows(step, name) for step in steps)
    ]


def _owner(name):
    """A choice belongs to its field or option, and a field or flag to its target or command."""
    return name.partition(" takes " if " takes " in name else ": ")[0]


def _target(target):
    owner = f"target {target['alias']}"
    yield owner
    for field in target["fields"]:
        name = f"{owner}: {field['alias']}"
        yield f"{name} = {REQUIRED if field['required'] else field['default']}"
        yield from (f"{name} takes {each}" for each in re.findall(r"'(.*?)'", field["type_hint"]))


def _scope(scope):
    for option in (*scope["basic"], *scope["advanced"], *scope["deprecated"]):
        name = f"option [{scope['scope']}].{option['config_key']}"
        # The type of a choice is the name of a class, which no user writes.
        kind = "choice" if option["choices"] else option["typ"]
        yield f"{name} = {kind} {json.dumps(option['default'], sort_keys=True)}"
        yield from (f"{name} takes {each}" for each in option["choices"] or ())


def _command(repo, *words):
    text = repo.gusset(*words, "--help", COLUMNS="1000").stdout
    command = " ".join(("gusset", *words))
    owner, usage = f"command {command}", text.splitlines()[0].removeprefix(f"usage: {command}")
    yield owner
    for line in re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE):
        for spelling in line.split(", "):
            flag, _, values = spelling.partition(" ")
            name = f"{owner}: {flag} {_shape(values)}".rstrip()
            required = re.search(rf"(?<!\|) {re.escape(spelling)}( |$)", usage)
            yield f"{name} = {REQUIRED}" if required else name
            if values.startswith("{"):
                yield from (f"{owner}: {flag} takes {each}" for each in values[1:-1].split(","))
            usage = usage.replace(spelling, "", 1)
    if "COMMAND" in usage:
        for subcommand in re.findall(r"^    (\S+)", text, re.MULTILINE):
            yield from _command(repo, *words, subcommand)
    elif arguments := re.sub(r"[\[(][ |]*[\])]", "", usage).strip():
        yield f"{owner}: arguments = {_shape(arguments)}"


def _shape(placeholders):
    """`FILE [FILE ...]` becomes `X [X ...]`, since the names are only help."""
    return re.sub(r"\{.*?\}|\w+", "X", placeholders)
