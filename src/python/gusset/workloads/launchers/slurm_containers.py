"""Running a Slurm step in an image, with pyxis, podman or Apptainer."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gusset.errors import GussetError
from gusset.images.containers import Container, Mount, Runtime, command_line
from gusset.model.references import Reference, api_host
from gusset.model.workloads.workload import ApptainerImage, SlurmCluster
from gusset.vendors.cpu import CPU
from gusset.workloads.launchers.interface import IN_CONTAINERS, Job, assignments

_ACCOUNT = {"HOME": "/tmp", "USER": "gusset"}
_APPTAINER = (
    *("apptainer", "--silent", "exec"),
    "--no-eval",  # Or a shell would expand the variables' values.
    "--no-mount=home,cwd",  # Packages in the user's ~/.local would hide the image's.
    "--writable-tmpfs",
)
_IN_SCRATCH = 'mkdir -m 700 "$0" && APPTAINER_TMPDIR=$0 exec "$@"'
_APPTAINERS_DRIVER = "/.singularity.d/libs"


def in_container(
    job: Job,
    cluster: SlurmCluster,
    image: Reference | ApptainerImage,
    command: Sequence[str],
    variables: Mapping[str, str],
    shared: Path | None,
    hidden: Iterable[str],
) -> tuple[list[str], list[str]]:
    """Return srun's options and the step's command.

    `shared` is mounted as IN_CONTAINERS. `hidden` are variables that are only for the pull.
    """
    variables = {**_ACCOUNT, **variables}
    if cluster.container == "podman":
        return [], _podman(job, cluster, str(image), command, variables, shared)
    if shared and re.search("[,:]", str(shared)):
        raise GussetError(
            f"{cluster.container} cannot mount {shared}, which has a comma or a colon. Rename the "
            "target or the directory that has it."
        )
    mounts = [f"{shared}:{IN_CONTAINERS}"] if shared else []
    if isinstance(image, ApptainerImage):
        variables = {k: v for k, v in image.variables if k not in job.secrets} | variables
        libraries = [variables.get("LD_LIBRARY_PATH"), _APPTAINERS_DRIVER]
        variables["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        flags = [f"--pwd={image.workdir}", *(f"--bind={mount}" for mount in mounts)]
        flags += [*job.vendor.apptainer_flags, *cluster.container_args]
        # A node's main program deletes what Apptainer is given no time to.
        start = ("sh", "-c", _IN_SCRATCH, f"/tmp/{job.name}.image") if job.only_holds else ()
        return [], [
            *start,
            *_APPTAINER,
            *flags,
            image.path,
            "env",
            *assignments(variables),
            *command,
        ]
    command = ["env", *(f"--unset={name}" for name in hidden), *assignments(variables), *command]
    # It has no --container-name, since pyxis leaves a named container on the node.
    return [
        # enroot puts # after the host, and takes a digest where a tag would be.
        f"--container-image={api_host(image.registry)}#{image.repository}:{image.digest}",
        *(f"--container-mounts={mount}" for mount in mounts),
        "--no-container-mount-home",
        "--container-writable",  # For caches. The changes go with the container.
        *cluster.container_args,
    ], command


def _podman(
    job: Job,
    cluster: SlurmCluster,
    image: str,
    command: Sequence[str],
    variables: Mapping[str, str],
    shared: Path | None,
) -> list[str]:
    # Slurm says which of the node's devices are the job's, in the vendor's variable.
    vendor = job.vendor if job.vendor.slurm_option else CPU
    passed = ("SLURM_NODEID", "GUSSET_COORDINATOR", *job.secrets, vendor.visibility_variable)
    container = Container(
        image,
        tuple(command),
        mounts=(Mount(str(shared), IN_CONTAINERS),) if shared else (),
        passed_variables=tuple(filter(None, passed)),
        variables=tuple(variables.items()),
        vendor=vendor,
        devices=("all",),
        host_network=True,
        shm_size=f"{job.workload.shm_gb}g",
        user=f"{os.getuid()}:{os.getgid()}",
        bypass_entrypoint=True,
        interactive=job.only_holds,
        arguments=("--pull=missing", *cluster.container_args),
    )
    return command_line(Runtime("podman", is_podman=True), container)
