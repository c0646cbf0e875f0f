"""Looking at what `gusset init` wrote."""


def snapshot(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def declared(build_file):
    """The type and the fields of each target."""
    found = []
    aliases = ("accelerator_stack", "accelerator_tests", "accelerator_image", "debian_base")
    aliases += ("python_project",)
    scope = {alias: lambda alias=alias, **f: found.append((alias, f)) for alias in aliases}
    exec(build_file.read_text(), scope)
    return found


def targets(build_file):
    """The fields of the last target of each type."""
    return dict(declared(build_file))
