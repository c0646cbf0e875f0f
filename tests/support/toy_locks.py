"""Telling when two tests ask for the same lock, so that Pants makes it once."""

import ast

# Declarations that no lock depends on, unless they have `system_packages`.
_UNLOCKED = {
    "accelerator_image",
    "accelerator_pex",
    "accelerator_tests",
    "file",
    "files",
    "python_requirement",
    "python_requirements",
    "python_sources",
    "python_test_utils",
    "resources",
    "workload_test",
}
# With only these fields, a lock follows from its declaration and from the index.
_PLAIN = {
    "accelerator_stack": {"name", "accelerator", "requirements", "test_requirements", "waive"},
    "debian_base": {"name", "platforms"},
}


def plain_declarations(build_files):
    """What the BUILD files say of locks, or None if a lock could depend on anything else."""
    found = []
    for path, text in sorted(build_files.items()):
        try:
            statements = ast.parse(text).body
        except SyntaxError:
            return None
        for statement in statements:
            call = statement.value if isinstance(statement, ast.Expr) else None
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
                return None
            fields = {keyword.arg for keyword in call.keywords}
            if call.func.id in _UNLOCKED and "system_packages" not in ast.dump(call):
                continue
            if not fields <= _PLAIN.get(call.func.id, set()) or not _is_plain(call):
                return None
            found.append((path, ast.dump(call)))
    return tuple(found)


def _is_plain(call):
    """Whether it has only literals, none of them a requirement by URL."""
    try:
        values = [ast.literal_eval(keyword.value) for keyword in call.keywords]
    except ValueError:
        return False
    return call.func.id in _PLAIN and "@" not in str(values)
