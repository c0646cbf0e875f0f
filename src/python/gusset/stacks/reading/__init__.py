"""Reading other tools' files: requirements, pyproject.toml and their locks."""
