python_sources(
    sources=["**/*.py"],
    stack="3rdparty:gusset",
    overrides={
        "backend/**/*.py": {"stack": "3rdparty:pants"},
        # It finds these by listing its directory.
        "vendors/registry.py": {"dependencies": [":vendors"]},
    },
)

resources(name="vendors", sources=["vendors/*.py"])

# For tests that copy Gusset into a scratch repository, and import none of it.
files(name="as-files", sources=["**/*.py", "**/*.sh"])
