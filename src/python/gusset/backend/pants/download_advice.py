"""Adds the fix to the error for a download that Pants itself makes.

A `URLDownloadHandler` for every URL would clash with any other that a repository has.
"""

import re

from pants.engine.internals.nodes import Throw

_PEX = (
    "Pants downloads Pex for its own Python targets and tools, such as `python_tests` and "
    "`pex_binary`. Use `accelerator_tests` and `accelerator_pex`, which need no such download, or "
    "point [pex-cli].url_template at a mirror."
)
_CERTIFICATE = (
    "Pants makes this download itself, and may not read SSL_CERT_FILE or the system's "
    "certificates. If the server has a private authority, give Pants its PEM file with "
    "[GLOBAL].ca_certs_path in pants.toml, or with PANTS_CA_CERTS_PATH."
)

_render = Throw.render


def _render_with_advice(throw: Throw, include_trace_on_error: bool) -> str:
    lines = [_render(throw, include_trace_on_error)]
    cause = str(throw.exc)
    if "downloading file" in cause:
        # Current Pants does not say why a request failed.
        if re.search(r"certificate|sending request for url \(https:\S*\)$", cause):
            lines.append(_CERTIFICATE)
        if re.search(r"/pex\)|downloading file pex ", cause):
            lines.append(_PEX)
    return "\n".join(lines)


def apply() -> None:
    Throw.render = _render_with_advice  # type: ignore[method-assign,assignment]
