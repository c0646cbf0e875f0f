from gusset.files import read_directory, write_atomically
from gusset.images.layouts import remove_layout

OWN = dict.fromkeys(("index.json", "oci-layout", f"blobs/sha256/{0:064}"), b"own")
FOREIGN = dict.fromkeys(("NOTES.md", "blobs/sha256/notes"), b"mine")


def test_a_layout_goes_whole_but_for_the_users_files(tmp_path):
    for name, files in (("plain", OWN), ("shared", OWN | FOREIGN)):
        write_atomically({tmp_path / name / path: content for path, content in files.items()})
        remove_layout(tmp_path / name)
    assert not (tmp_path / "plain").exists()
    assert read_directory(tmp_path / "shared") == FOREIGN
