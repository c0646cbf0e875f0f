"""Which of the repository's files an image gets with `repository_files`, told by their names."""

import re
from collections.abc import Collection

from gusset.inference import data
from gusset.inference.paths import ancestors, parent
from gusset.model.execution import secrets

_FOR_TOOLS = re.compile(
    r"(^|/)(\.(git(hub|lab|ea)|circleci|ci|buildkite|vscode|idea|devcontainer)|__pycache__)/"
    r"|(^|/)\.(git[\w.-]*|dockerignore)$|\.py[co]$|^remote-cache/[^/]*\.toml$"
)
_TESTS = re.compile(r"(^|/)(tests/|conftest\.py$)")
_DOCUMENT = re.compile(
    r"(^|/)(?i:readme([._-][^/]*)?)$|\.(ipynb|mdx)$"
    r"|(^|/)(CHANGE(LOG|S)|CONTRIBUTING|CODE_OF_CONDUCT|HISTORY|NEWS)(\.(md|rst|txt))?$"
)
# From a project's directory. Deeper down, Markdown may well be a prompt.
_PROJECT_DOCUMENT = re.compile(r"(docs?/.*|[^/]*\.(md|rst))")
_CREDENTIAL = re.compile(
    r"(^|/)\.(aws|azure|docker|gnupg|kube|ssh|secrets?)/"
    r"|(^|/)(\.env(\.(?!example$|sample$|template$)[^/]*)?|[^/]*\.(env|tfvars|tfstate)|\.envrc"
    r"|\.(netrc|pypirc|npmrc|pgpass|htpasswd|boto|s3cfg)|kubeconfig|kaggle\.json"
    r"|(?i:\.?([\w-]*[_-])?(credentials?|secrets?|passwords?|api[_-]?keys?|token"
    r"|service[_-]account(_key)?)(\.(json|ya?ml|toml|ini|cfg|txt))?))$"
)
_TOKEN = re.compile(secrets.TOKEN.encode())


def for_programs(
    paths: Collection[str], tests: Collection[str], projects: Collection[str]
) -> list[str]:
    """Drop tests, documents, locks and the settings of git, editors and CI."""
    # Another directory of this name may be a data set's split.
    suites = {each for path in tests for each in ancestors(path) if f"/{each}".endswith("/test")}
    configured = {parent(path) for path in paths if path.endswith("/conf.py")}
    indexed = {parent(path) for path in paths if path.endswith(("/index.rst", "/index.md"))}
    sphinx_sources = (configured & indexed).difference(projects)
    return [
        path
        for path in paths
        if not (
            path in tests
            or any(kind.search(path) for kind in (_FOR_TOOLS, _TESTS, _DOCUMENT, data.LOCK))
            or any(
                each in suites
                or each in sphinx_sources
                or ((not each or each in projects) and _is_a_document_of(each, path))
                for each in ancestors(path)
            )
        )
    ]


def _is_a_document_of(project: str, path: str) -> bool:
    is_licence = parent(path) == project and re.search("LICEN[CS]E|NOTICE|COPYING", path)
    return bool(not is_licence and _PROJECT_DOCUMENT.fullmatch(path[len(project) :].lstrip("/")))


def is_named_like_a_credential(path: str) -> bool:
    return bool(_CREDENTIAL.search(path) or data.KEY.search(path))


def holds_a_credential(content: bytes) -> bool:
    return data.holds_private_key(content) or bool(_TOKEN.search(content))


def dockerignore_patterns(text: str) -> list[str]:
    """Rewrite a .dockerignore as patterns that are held against each file's whole path."""
    patterns: list[str] = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if not line.startswith("#"):
            path = line.lstrip("!").removeprefix("./").strip("/")
            patterns += (f"{'!' * line.startswith('!')}/{path}{below}" for below in ("", "/**"))
    return patterns
