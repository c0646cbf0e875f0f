accelerator_tests(
    overrides={
        "test_clusters.py": {
            "timeout": 1500,
            "dependencies": ["3rdparty:jax-cpu-lock", "clusters:examples", "src/python/models:as-files"],
        },
        "test_pools.py": {"timeout": 1500},
        ("test_launchers.py", "test_meeting.py"): {
            "dependencies": [
                "src/python/gusset/workloads/agent_main.py:../gusset",
            ],
        },
    },
)
