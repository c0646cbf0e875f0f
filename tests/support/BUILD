python_sources(
    overrides={
        "kubernetes.py": {"dependencies": [":kubernetes-files"]},
        "slurm.py": {"dependencies": [":apptainer-lock"]},
        "backends.py": {"dependencies": [":build-backends-lock"]},
        "stores.py": {"dependencies": ["3rdparty:launcher-locks"]},
        "repo.py": {"dependencies": ["//:launchers", "3rdparty/artifacts:lock", "3rdparty/cache-server:lock", "3rdparty/huggingface:lock", "3rdparty:build-tools-lock", "3rdparty:sandbox-lock", "images:base-lock", "src/python/gusset:as-files"]},
    },
)

files(name="kubernetes-files", sources=["kubernetes-*"])

file(name="apptainer-lock", source="apptainer.json")

# Only its lock is used: toy indexes serve these wheels.
accelerator_stack(
    name="build-backends",
    accelerator="cpu",
    requirements=["flit-core", "hatch-vcs", "hatchling", "maturin", "poetry-core", "setuptools-scm"],
)

files(name="build-backends-lock", sources=["locks/build-backends/*"])
