python_test_utils(name="conftest")

accelerator_tests(
    dependencies=["src/python/gusset:as-files"],
    overrides={
        "test_init.py": {"dependencies": ["//:git-attributes"]},
        ("test_plain_pants.py", "test_tutorial.py"): {"tags": slow()},
        "test_tutorial.py": {"dependencies": ["//:packaging", "docs:tutorial"], "timeout": 1200},
    },
)
