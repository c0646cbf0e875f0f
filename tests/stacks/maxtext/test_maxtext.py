"""MaxText's own trainer, with a tiny model on the CPU."""

import json
import math
import subprocess
import sys
from importlib import resources

import maxtext


def test_five_steps_on_synthetic_data(tmp_path):
    # Not base.yml, which turns cloud monitoring on.
    config = resources.files(maxtext) / "configs/decoupled_base_test.yml"
    settings = {
        "hardware": "cpu",
        "skip_jax_distributed_system": "true",
        "dataset_type": "synthetic",
        "base_output_directory": tmp_path,
        "metrics_file": tmp_path / "metrics.jsonl",
        "steps": 5,
        "learning_rate_schedule_steps": 5,
        "learning_rate": 0.01,
        "base_num_decoder_layers": 2,
        "base_emb_dim": 64,
        "base_mlp_dim": 128,
        "base_num_query_heads": 2,
        "base_num_kv_heads": 2,
        "head_dim": 32,
        "vocab_size": 256,
        "max_target_length": 64,
    }
    trainer = [sys.executable, "-m", "maxtext.trainers.pre_train.train", config]
    subprocess.run([*trainer, *(f"{key}={value}" for key, value in settings.items())], check=True)

    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["learning/loss"] for line in lines]
    assert len(losses) == 5 and all(map(math.isfinite, losses))
    assert losses[-1] < losses[0]
