accelerator_tests(
    overrides={
        "test_clusters.py": {
            "timeout": 1500,
            "dependencies": ["3rdparty:jax-cpu-lock", "clusters:examples", "src/python/models:as-files"],
        }
    },
)
