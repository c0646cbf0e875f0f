python_test_utils(name="conftest")

accelerator_tests(
    dependencies=["src/python/gusset:as-files"],
    overrides={
        "test_links.py": {"dependencies": ["docs:manual"]},
        "test_init.py": {"dependencies": ["//:git-attributes"]},
        ("test_plain_pants.py", "test_guide.py"): {"tags": slow()},
        "test_guide.py": {"dependencies": ["//:packaging", "docs:manual"], "timeout": 1200},
    },
)

test_needs(name="pages", tests=["test_links.py"], inputs=["*.md"])
