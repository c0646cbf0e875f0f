import deepspeed
import torch
from deepspeed.accelerator import get_accelerator


def test_zero_2_trains_in_bf16_on_the_gpu(tmp_path, monkeypatch):
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}.items():
        monkeypatch.setenv(name, value)
    # Through a file, so that tests which share the machine compete for no port.
    backend = get_accelerator().communication_backend_name()
    torch.distributed.init_process_group(backend, f"file://{tmp_path}/ranks", world_size=1, rank=0)
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 1)
    config = {
        "train_batch_size": 32,
        "bf16": {"enabled": True},
        "zero_optimization": {
            "stage": 2,
            "reduce_bucket_size": 4096,
            "allgather_bucket_size": 4096,
        },
    }
    # torch's optimizer, since DeepSpeed would need nvcc to compile its own.
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    inputs = torch.randn(32, 64, dtype=torch.bfloat16, device=engine.device)
    losses = []
    for _ in range(30):
        loss = (engine(inputs) - inputs[:, :1]).float().square().mean()
        engine.backward(loss)
        engine.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 4
    assert engine.device.type == "cuda"
