"""A toy Debian suite, for a file server."""

import hashlib
import lzma

PACKAGES = {
    "libc6": "",
    "dash": "Essential: yes\nPre-Depends: libc6 (>= 2.34), awk\n",
    "gawk": "Provides: awk\n",
    "mawk": "Provides: awk\n",
    "git": "Depends: gone | perl:any, libc6\n",
    "perl": "Description: a language\n over two lines\n",
    "unused": "",
}


def publish(server, version="1", sign=lambda release: release, at="/dists/toy", only=PACKAGES):
    listing = lzma.compress(
        "\n".join(
            f"Package: {name}\nVersion: {version}\nFilename: pool/{name}.deb\nSHA256: 00\n{rest}"
            for name, rest in PACKAGES.items()
            if name in only
        ).encode()
    )
    name = "main/binary-amd64/Packages.xz"
    release = f"SHA256:\n {hashlib.sha256(listing).hexdigest()} {len(listing)} {name}\n"
    server.files |= {f"{at}/{name}": listing, f"{at}/InRelease": sign(release.encode())}
