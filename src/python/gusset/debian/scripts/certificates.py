"""What `update-ca-certificates` writes to /etc/ssl/certs."""

import hashlib
import posixpath
import ssl
from collections import Counter
from collections.abc import Iterator

from gusset.debian.scripts.calls import Call

_SHIPPED = "/usr/share/ca-certificates"
_CERTS = "etc/ssl/certs"
_UTF8, _SEQUENCE, _SET, _VERSION = 0x0C, 0x30, 0x31, 0xA0


def configure(call: Call) -> None:
    tree, hashes = call.tree, Counter[str]()
    names = [name for name in tree.below(_SHIPPED) if name.endswith(".crt")]
    texts = [f"{tree.text(f'{_SHIPPED}/{name}').strip()}\n" for name in names]
    tree.make_directories("usr/local/share/ca-certificates")
    tree.write("etc/ca-certificates.conf", "".join(f"{name}\n" for name in names))
    tree.write(f"{_CERTS}/ca-certificates.crt", "".join(texts))
    for name, text in zip(names, texts):
        pem = posixpath.basename(name).removesuffix(".crt").translate(str.maketrans(" (),", "_==_"))
        subject = _subject_hash(ssl.PEM_cert_to_DER_cert(text))
        tree.link(f"{_CERTS}/{pem}.pem", f"{_SHIPPED}/{name}")
        tree.link(f"{_CERTS}/{subject}.{hashes[subject]}", f"{pem}.pem")
        hashes[subject] += 1


def _subject_hash(certificate: bytes) -> str:
    """Return the name that OpenSSL looks for: a hash of the subject, in lower case as UTF-8."""
    ((_, whole),) = _decode(certificate)
    fields = [value for tag, value in _decode(next(_decode(whole))[1]) if tag != _VERSION]
    canonical = b""
    for _, part in _decode(fields[4]):
        attributes = []
        for _, attribute in _decode(part):
            kind, (_, text) = _decode(attribute)
            plain = _encode(_UTF8, b" ".join(text.lower().split()))
            attributes.append(_encode(_SEQUENCE, _encode(*kind) + plain))
        canonical += _encode(_SET, b"".join(sorted(attributes)))
    return hashlib.sha1(canonical, usedforsecurity=False).digest()[3::-1].hex()


def _decode(der: bytes) -> Iterator[tuple[int, bytes]]:
    while der:
        start = 2 + (der[1] & 0x7F if der[1] & 0x80 else 0)
        end = start + (int.from_bytes(der[2:start]) if start > 2 else der[1])
        yield der[0], der[start:end]
        der = der[end:]


def _encode(tag: int, value: bytes) -> bytes:
    length = len(value).to_bytes(1 if len(value) < 256 else 2)
    prefix = [tag] if len(value) < 128 else [tag, 0x80 | len(length)]
    return bytes(prefix) + length + value
