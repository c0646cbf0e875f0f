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
