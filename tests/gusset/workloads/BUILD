accelerator_tests(
    overrides={
        "test_clusters.py": {
            "timeout": 1500,
            "dependencies": ["3rdparty:jax-cpu-lock", "clusters:examples", "src/python/models:as-files"],
        },
        "test_launchers.py": {
            "dependencies": [
                "src/python/gusset/testing/reaper_main.py:../gusset",
                "src/python/gusset/workloads/agent_main.py:../gusset",
            ],
        },
    },
)
