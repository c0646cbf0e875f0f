accelerator_tests(
    dependencies=["src/python/gusset:as-files"],
    overrides={
        "test_tutorial.py": {"dependencies": ["//:packaging", "docs:tutorial"], "timeout": 1200}
    },
)
