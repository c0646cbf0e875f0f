"""DeepSpeed, built from source, with Accelerate and Transformers, on the CPU."""

import json
import os
import re
import subprocess

import pytest
import torch
from accelerate import Accelerator
from transformers import LlamaConfig, LlamaForCausalLM

from torch_models import decoder, train, train_zero


def test_ds_report_says_that_it_was_built_against_the_locked_torch():
    report = subprocess.check_output(["ds_report"], text=True)
    built_for = re.search(r"deepspeed wheel compiled w\. \.+ torch (\d+\.\d+)", report)
    assert built_for, report
    assert torch.__version__.startswith(f"{built_for[1]}.")


def test_zero_2_on_two_processes_agrees_with_one_process():
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    output = subprocess.check_output(
        ["torchrun", *rendezvous, "--nproc-per-node=2", "-m", train_zero.__name__, "--steps=10"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        text=True,
    )
    losses = [json.loads(line)["loss"] for line in output.splitlines() if line.startswith('{"')]
    alone = [step.loss for step in train.train(torch.device("cpu"), steps=10, batch_size=16)]
    assert losses == pytest.approx(alone, rel=1e-3)
    assert losses[-1] < losses[0]


def test_accelerate_trains_a_llama_from_transformers():
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=decoder.VOCABULARY, num_hidden_layers=1, **sizes)
    )
    accelerator = Accelerator(cpu=True)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 1e-2))
    losses = []
    for _, batch in zip(range(20), decoder.batches(8, seed=0)):
        optimizer.zero_grad()
        loss = model(batch, labels=batch).loss
        accelerator.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
