accelerator_tests(
    batch_compatibility_tag="workloads",
    overrides={
        ("test_clusters.py", "test_pools.py"): {
            "tags": slow(),
            "timeout": 1500,
            "batch_compatibility_tag": None,
        },
        "test_clusters.py": {
            "dependencies": ["3rdparty:jax-cpu-lock", "clusters:examples", "src/python/models:as-files"],
        },
        ("test_launchers.py", "test_meeting.py"): {
            "dependencies": [
                "src/python/gusset/workloads/agent_main.py:../gusset",
            ],
        },
    },
)
