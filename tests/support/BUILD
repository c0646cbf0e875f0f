python_sources(
    overrides={
        "stores.py": {"dependencies": ["3rdparty:launcher-locks"]},
        "repo.py": {"dependencies": ["//:launchers", "3rdparty/cache-server:lock", "images:base-lock", "src/python/gusset:as-files"]},
    },
)
