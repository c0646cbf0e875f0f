import base64
import json
import textwrap
from urllib.parse import quote

import pytest

from gusset.errors import GussetError
from gusset.execution.secrets import Masker
from gusset.model.execution.findings import Findings, Lookups
from gusset.model.execution.secrets import credentials_among

SECRET = 'hf_Zq8/wK3&x"Lm7+Rt5uVb2Nc9Ye4Ha6'


@pytest.mark.parametrize(
    "written",
    [
        SECRET,
        SECRET * 2,
        f"{SECRET[:12]}...{SECRET[-13:]}",
        quote(SECRET, safe=""),
        json.dumps(SECRET)[1:-1],
        *(base64.b64encode(f"{user}:{SECRET}".encode()).decode() for user in ("", "a", "ab")),
        textwrap.fill(SECRET, 17),
    ],
)
def test_little_is_left_of_a_secret_however_it_is_written(written):
    masked = Masker([SECRET]).text(f"before {written} after")
    assert masked.startswith("before ") and masked.endswith(" after")
    assert len(masked.replace("*", "")) <= len("before  after") + 8


def test_short_secrets_and_other_text():
    assert Masker(["abc"]).text("abc, ab, é abc") == "***, ab, é ***"
    assert Masker([SECRET]).text("") == ""


def test_files_are_masked_by_content_and_by_name(tmp_path):
    root, name = tmp_path / "output", "hf_0123456789"
    (root / name).mkdir(parents=True)
    (root / name / "log").write_bytes(b"\0" * 3_000_000 + name.encode() + b"\xff")
    (root / "empty").touch()
    (root / f"empty-{name}").mkdir()
    (root / "latest").symlink_to(name)
    Masker([name]).tree(root)
    assert sorted(str(p.relative_to(tmp_path)) for p in root.rglob("*")) == [
        "output/***",
        "output/***/log",
        "output/empty",
        "output/empty-***",
        "output/latest",
    ]
    assert (root / "latest/log").read_bytes() == b"\0" * 3_000_000 + b"***\xff"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        *(
            (name, "a-value", True)
            for name in ("HF_TOKEN", "DB_PASS", "WANDB_API_KEY", "PGPASSWORD")
        ),
        ("AWS_SECRET_ACCESS_KEY", "value", True),
        *((name, "12|a-value", True) for name in ("HF_TOKEN_2", "MYSQL_PWD", "SECRET_KEY_BASE")),
        ("STORAGE", "AccountName=a;AccountKey=b", True),
        ("PIP_INDEX_URL", "https://user:word@example.com/simple", True),
        ("ANY", "hf_" + "a" * 34, True),
        *((name, "a-value", False) for name in ("MAX_TOKENS", "CACHE_KEY", "PATH", "PWD")),
        *(("IMAGE_TOKEN", value, False) for value in ("<|image|>", "[UNKNOWN]", "151643")),
        ("URL", f"https://{'a' * 20}@example.com/a.git", True),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", False),
        ("PIP_INDEX_URL", "https://example.com:8080/simple", False),
    ],
)
def test_a_variable_that_is_plainly_a_credential(name, value, expected):
    assert bool(credentials_among("t", {name: value}, {name: value})) == expected


def test_a_value_in_a_build_file_is_a_stand_in_unless_it_has_the_form_of_a_key():
    assert not credentials_among("t", {"OPENAI_API_KEY": "test"}, {})
    with pytest.raises(GussetError, match=r'secrets=\["HF_TOKEN"\]') as error:
        credentials_among("t", {"HF_TOKEN": "hf_" + "a" * 34}, {})
    assert "aaaa" not in str(error.value)


def test_a_lookup_that_has_a_secret_in_it_is_kept_as_a_glob():
    found = Findings((), Lookups(paths=("db/postgres.sql",), imports=("lab/postgres_db",)))
    masked = found.rewritten(lambda text: text.replace("postgres", "***")).lookups
    assert {"db/*.sql", "lab/*_db.py"} <= set(masked.globs) and "postgres" not in str(masked)
