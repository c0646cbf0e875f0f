from gusset.inference import repository_files


def test_tests_documents_locks_and_the_settings_of_tools_stay_out():
    ships = [
        *("configs/base.json", ".project-root", ".hydra/config.yaml", "prompts/system.md"),
        *("doc_index/a.json", "rag_docs/a.txt", "settings/conf.py", "prompts/index.md"),
        *("LICENSE.md", "data/test/0.png", "examples/train.py", "lab/docs/template.txt"),
    ]
    stays = [
        *(
            "README.md",
            "NOTES.md",
            "sub/guide.rst",
            "sub/docs/a.png",
            "docs/conf.py",
            "a.ipynb",
        ),
        *("docs_v2/conf.py", "docs_v2/index.rst", "docs_v2/guides/a.png"),
        *("tests/a.json", "test/b.json", "test/test_b.py", "lab/a_test.py", "lab/conftest.py"),
        *("uv.lock", "pylock.toml", ".gitignore", ".github/workflows/ci.yml", "lab/CHANGELOG.md"),
    ]
    tests = {"test/test_b.py", "lab/a_test.py"}
    assert repository_files.for_programs([*ships, *stays], tests, {"sub"}) == ships


def test_what_looks_like_a_credential():
    secret = [
        *(".env", "conf/.env.production", "prod.env", ".aws/config", ".netrc", "id_ed25519"),
        *("token.json", "hf_token.txt", "client_secret.json", "conf/secrets.yaml", "credentials"),
    ]
    plain = [".env.example", "tokenizer.json", "tokens.txt", "special_tokens_map.json", "env.yaml"]
    assert list(filter(repository_files.is_named_like_a_credential, secret + plain)) == secret
    assert repository_files.holds_a_credential(b"key: AKIA" + b"A" * 16)
    assert not repository_files.holds_a_credential(b"model: hf_hub:timm/resnet50")
