"""Bounds on input, far above real use. Past one, Gusset refuses before time or memory runs out."""

from dataclasses import dataclass

from gusset.errors import GussetError


@dataclass(frozen=True)
class Limit:
    value: int
    unit: str

    def check(self, amount: int, subject: str, fix: str) -> None:
        """`subject` completes the sentence "... has over N bytes"."""
        if amount > self.value:
            raise GussetError(
                f"{subject} has over {self.value:,} {self.unit}, which is Gusset's limit. {fix}"
            )


ARCHIVE = Limit(32_000_000_000, "bytes")  # As downloaded, and once unpacked.
MEMBERS = Limit(250_000, "members")
LAYER_MEMBERS = Limit(1_000_000, "members")
IN_MEMORY = Limit(64_000_000, "bytes")  # What is parsed: a zip's directory, a RECORD, a script.
PAGE = Limit(128_000_000, "bytes")
LOCK_FILE = Limit(16_000_000, "bytes")
HUB_FILES = Limit(50_000, "files")  # Of one `huggingface_repo`.
SEARCHED_FILE = Limit(1_000_000, "bytes")  # For credentials, and for the names of modules.
# Data that an image or a PEX file gets undeclared, and from no wheel. Past these it is refused.
SHIPPED_FILE = Limit(100_000_000, "bytes")
SHIPPED_DATA = Limit(1_000_000_000, "bytes")
# Data that a test gets undeclared. Past these it is left out until the test looks for it.
DATA_FILE = Limit(10_000_000, "bytes")
DATA_IN_A_DIRECTORY = Limit(50_000_000, "bytes")
DATA_FILES_IN_A_DIRECTORY = Limit(2_000, "files")
LARGE_DATA = Limit(1_000_000_000, "bytes")  # All files above DATA_FILE, for a test's last attempt.
