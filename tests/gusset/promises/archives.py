"""Many text files in one, each below a line `-- PATH --`.

Loose, a toy repository's BUILD files and tests would be taken for this repository's own.
"""

import re

_NO_NEWLINE = "\\ No newline at end of file\n"


def read(path):
    _, *parts = re.split(r"^-- (\S+) --\n", path.read_text(), flags=re.MULTILINE)
    texts = (text.removesuffix(f"\n{_NO_NEWLINE}") for text in parts[1::2])
    return dict(zip(parts[::2], texts))


def write(path, files):
    with path.open("w") as archive:
        for name, text in sorted(files.items()):
            archive.write(f"-- {name} --\n{text}")
            if not text.endswith("\n"):
                archive.write(f"\n{_NO_NEWLINE}")
    assert read(path) == files


def unpack(path, directory):
    for name, text in read(path).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
