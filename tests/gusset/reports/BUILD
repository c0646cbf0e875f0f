accelerator_tests(overrides={"test_workflows.py": {"dependencies": ["//:workflows"]}})
