"""Looking at what `gusset init` wrote."""


def snapshot(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def targets(build_file):
    """The fields of the last target of each type."""
    found = {}
    aliases = (
        "accelerator_stack",
        "accelerator_image",
        "debian_base",
        "git_source",
        "python_project",
    )
    scope = {alias: lambda alias=alias, **f: found.update({alias: f}) for alias in aliases}
    exec(build_file.read_text(), scope)
    return found
