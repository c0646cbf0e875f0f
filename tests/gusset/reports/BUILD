accelerator_tests(
    batch_compatibility_tag="reports",
    overrides={"test_workflows.py": {"dependencies": ["//:workflows"]}},
)
