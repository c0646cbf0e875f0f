import os

import jax


def test_it_sees_its_two_devices_and_no_others():
    platform = {"jax-cpu": "cpu", "jax-tpu": "tpu"}.get(os.environ["GUSSET_STACK"], "gpu")
    devices = jax.local_devices()
    assert {device.platform for device in devices} == {platform}
    # Some TPU chips hold two devices.
    assert len({str(getattr(device, "coords", device.id)) for device in devices}) == 2
