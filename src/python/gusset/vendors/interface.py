"""What Gusset needs to know of a kind of device."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from gusset.errors import Problem
from gusset.model.hardware import Device, Inventory, Need
from gusset.model.stacks.lock_rules import LockRule, ResolvedLock
from gusset.model.stacks.pins import REQUIRED


class Vendor:
    """A subclass sets the first four attributes, and overrides what else applies to it."""

    kind: ClassVar[str]  # The tag of the tests that need its devices, and their runners' hardware.
    device_name: ClassVar[str]  # As in "needs 2 TPU chips".
    accelerators: ClassVar[tuple[str, ...]]  # The values of a stack's `accelerator`.
    # These choose its devices in JAX and torch. JAX fails if it cannot start the first platform.
    platform_variables: ClassVar[Mapping[str, str]]

    # Whether several processes can use a host's devices, or shares of one, at the same time.
    is_divisible: ClassVar[bool] = False
    has_compute_capability: ClassVar[bool] = False
    marks_partitions: ClassVar[bool] = True  # If not, only its memory tells one from the whole.
    has_slices: ClassVar[bool] = False  # Whether workloads on several hosts take a `tpu_type`.
    visibility_variable: ClassVar[str | None] = None  # Lists the devices that a process may see.
    container_hiding_variables: ClassVar[Mapping[str, str]] = {}  # For containers without them.
    pod_resource: ClassVar[str | None] = None  # Kubernetes's name for one device.
    slurm_option: ClassVar[str | None] = None  # Asks sbatch for a number of devices on each node.
    apptainer_flags: ClassVar[tuple[str, ...]] = ()  # Pass the devices and their driver in.
    driver_name: ClassVar[str] = ""
    driver_libraries: ClassVar[tuple[str, ...]] = ()  # Patterns. They come from the host.
    driver_directory: ClassVar[str | None] = None  # Where some clusters mount them in a container.
    driver_state: ClassVar[tuple[str, ...]] = ()  # Directories for a sandbox, if they exist.
    server_variable: ClassVar[str] = ""  # Tells a process of the `server_directory`.
    needs_network: ClassVar[bool] = False  # Even in a sandbox.
    image_packages: ClassVar[tuple[str, ...]] = ()  # Debian's, for a fast network.
    socket_fallback: ClassVar[str | None] = None  # A line that says the fast network is unused.
    least_drivers: ClassVar[Mapping[str, int]] = {}  # The major version, by accelerator.

    def probe(self, environ: Mapping[str, str]) -> Inventory:
        """List this machine's devices. Whatever goes wrong is an absence, never an exception."""
        return Inventory()

    def driver_problem(self, accelerator: str, driver: str) -> Problem | None:
        """Why this driver cannot run the accelerator's wheels."""
        return None

    def model_problem(self, accelerator: str, device: Device) -> Problem | None:
        """Why this model of device cannot run the accelerator's wheels, whatever its driver."""
        return None

    def problem(self, need: Need, device: Device) -> Problem | None:
        if need.image_checks_driver:
            return self.model_problem(need.accelerator, device)
        by_driver = self.driver_problem(need.accelerator, device.driver)
        return self.model_problem(need.accelerator, device) or by_driver

    def variables(self, need: Need, leased: Sequence[str], model: str = "") -> dict[str, str]:
        """The variables that hold a process to the devices that it leased."""
        return self.visibility(leased)

    def visibility(self, devices: Sequence[str]) -> dict[str, str]:
        """The variables that hide all but these devices."""
        return {self.visibility_variable: ",".join(devices)} if self.visibility_variable else {}

    def inherited_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Those of this machine's variables without which a process cannot start its devices."""
        return {}

    def driver_path(self, environ: Mapping[str, str]) -> list[str]:
        """The directories with the driver's libraries, where the loader would not look."""
        return []

    def driver_files(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The driver's libraries and programs on this machine, by `lib/NAME` or `bin/NAME`.

        An absolute name is a place of its own in the sandbox.
        """
        return {}

    def server_directory(self, environ: Mapping[str, str]) -> str | None:
        """The pipes of a running server, such as MPS, whose clients must share its memory."""
        return None

    def library_advice(self, library: str) -> str | None:
        """How a test gets a missing shared library, if that is one of this vendor's."""
        return None

    def create_device_nodes(self, environ: Mapping[str, str]) -> None:
        """Make the nodes that the driver makes on first use, which it cannot in a sandbox."""

    def devices_seen(self) -> list[str] | None:
        """Ask the driver for the ids of the devices that this process can use, if it can tell."""
        return None

    def network_log_variables(self, declared: Mapping[str, str]) -> dict[str, str]:
        """What makes a rank log a `socket_fallback`. Nothing, if `declared` asks for sockets."""
        return {}

    def container_flags(self, devices: Sequence[str], *, podman: bool) -> list[str]:
        """The flags of `docker run` or `podman run` that pass these devices in."""
        return []

    def image_variables(self, accelerator: str) -> dict[str, str]:
        """The variables that an image for this accelerator has by default."""
        return {}

    def lock_rules(self) -> dict[str, LockRule]:
        """Rules by the names that `waive` takes. They see every stack, whoever its vendor is."""
        return {}

    def accelerator_for(self, requirements: str) -> str | None:
        """The accelerator that these requirements ask for, for `gusset init`."""
        return None


def missing_runtimes(
    lock: ResolvedLock, *, jax_runs: bool, torch_runs: bool, torch_fix: str, jax_fix: str = ""
) -> Iterator[Problem]:
    """Report a framework that the lock has without the plugin for its accelerator.

    A second framework may stay on the CPU, as torch does when it only loads data for JAX.
    """
    jax, torch, accelerator = lock.pins.get("jax"), lock.pins.get("torch"), lock.stack.accelerator
    cause = f"has no {accelerator} runtime, and would use the CPU"
    if jax and not jax_runs and (REQUIRED in jax.via or not torch_runs):
        yield Problem(f"{jax} {cause}", jax_fix or f'Require "jax[{accelerator}]"')
    elif torch and not torch_runs and not (jax and jax_runs):
        yield Problem(f"{torch} {cause}", torch_fix)
