__defaults__(
    {
        accelerator_tests: dict(
            stacks=["3rdparty:gusset"],
            timeout=600,
            sandbox=False,  # They use the machine's store, tools and mirrors.
            # Where the machine gets its tools, real interpreters and Debian packages.
            extra_env_vars=[
                "CONDA_CHANNEL_ALIAS",
                "GUSSET_EXAMPLES",
                "GUSSET_KILLS",
                "GUSSET_KILLS_SEED",
                "GUSSET_REQUIRE_TOOLS",
                "GUSSET_SEED",
                "GUSSET_TEST_PANTS",
                "HF_ENDPOINT",
                "HF_HUB_DISABLE_XET",
                "HF_HUB_DOWNLOAD_TIMEOUT",
                "HF_HUB_ETAG_TIMEOUT",
                "HTTPS_PROXY",
                "HTTP_PROXY",
                "JOBSET_CRD",
                "PANTS_GUSSET_CONDA_CHANNEL",
                "PANTS_GUSSET_DEBIAN_MIRROR",
                "PATH",
                "PIP_INDEX_URL",
                "SSL_CERT_FILE",
                "http_proxy",
                "https_proxy",
            ],
        )
    }
)

python_test_utils(name="conftest")

# These copy Gusset into a scratch repository, or read its source.
test_needs(
    name="copies",
    tests=[
        "adoption/*",
        "backend/*",
        "cli/test_remote_cache.py",
        "launcher/test_install.py",
        "processes/test_keys.py",
        "promises/*",
        "workloads/test_clusters.py",
        "workloads/test_pools.py",
    ],
    inputs=[".github/**", "3rdparty/**", "src/python/gusset/**"],
)

test_needs(
    name="top",
    tests=["adoption/*"],
    inputs=[".gitattributes", ".gitignore", "BUILD", "gusset", "images/BUILD", "pants", "pants.toml"],
)

test_needs(name="models", tests=["workloads/test_clusters.py"], inputs=["src/python/models/**"])

test_needs(name="images", tests=["images/test_runtimes.py"], inputs=["images/**"])

test_needs(name="workflows", tests=["reports/*"], inputs=[".github/**/*.yml"])
