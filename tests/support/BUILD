python_sources(
    overrides={
        "stores.py": {"dependencies": ["3rdparty:launcher-locks"]},
        "repo.py": {"dependencies": ["//:launchers", "images:base-lock", "src/python/gusset:as-files"]},
    },
)
