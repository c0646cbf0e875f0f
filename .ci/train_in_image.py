"""Unpacks an image with umoci, trains in it with runc, and checks that the loss falls."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main(layout: Path) -> None:
    subprocess.run(["skopeo", "inspect", f"oci:{layout}"], check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "bundle")
        rootless = ["--rootless"] if os.getuid() else []
        image = f"{layout}:{layout.stem}"
        subprocess.run(["umoci", "unpack", *rootless, "--image", image, bundle], check=True)
        config = json.loads((bundle / "config.json").read_text())
        config["root"]["readonly"] = True
        config["process"] |= {"terminal": False, "args": ["python", "-m", "models.train"]}
        config["process"]["env"].append("JAX_PLATFORMS=cpu")
        (bundle / "config.json").write_text(json.dumps(config))
        command = [
            "runc",
            f"--root={scratch}/state",
            "run",
            f"--bundle={bundle}",
            Path(scratch).name,
        ]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    first, *_, last = (json.loads(line)["loss"] for line in output.splitlines())
    print(f"The loss went from {first:.3f} to {last:.3f}.")
    if not last < first / 2:
        sys.exit("The model did not learn.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
