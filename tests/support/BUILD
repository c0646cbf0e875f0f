python_sources(
    overrides={
        "kubernetes.py": {"dependencies": [":kubernetes-files"]},
        "stores.py": {"dependencies": ["3rdparty:launcher-locks"]},
        "repo.py": {"dependencies": ["//:launchers", "3rdparty/artifacts:lock", "3rdparty/cache-server:lock", "3rdparty/huggingface:lock", "3rdparty:sandbox-lock", "images:base-lock", "src/python/gusset:as-files"]},
    },
)

files(name="kubernetes-files", sources=["kubernetes-*"])
