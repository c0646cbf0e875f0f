"""Trains an SDXL-shaped UNet from Diffusers, or a ViT, on noise. Start a rank for each device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import diffusers
import torch
import transformers
from torch.nn.parallel import DistributedDataParallel

from library_models.steps import join, log_steps, parse_arguments

Loss = Callable[[Any], torch.Tensor]


def unet(full: bool, batch: int) -> tuple[torch.nn.Module, Loss]:
    """Three levels, attention in the lower two, and conditioning on text and on image sizes."""
    width, text, pooled, time, side = (320, 2048, 1280, 256, 128) if full else (32, 32, 32, 8, 16)
    model = diffusers.UNet2DConditionModel(
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(width, 2 * width, 4 * width),
        transformer_layers_per_block=(1, 2, 10) if full else 1,
        attention_head_dim=(5, 10, 20) if full else (1, 2, 4),
        cross_attention_dim=text,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=time,
        projection_class_embeddings_input_dim=pooled + 6 * time,
    )
    latents, noise = torch.randn(2, batch, 4, side, side)
    steps, prompts = torch.randint(1000, (batch,)), torch.randn(batch, 77, text)
    noisy = diffusers.DDPMScheduler().add_noise(latents, noise, steps)
    added = {"text_embeds": torch.randn(batch, pooled), "time_ids": torch.ones(batch, 6)}
    return (
        model,
        lambda run: (
            (run(noisy, steps, prompts, added_cond_kwargs=added).sample - noise).square().mean()
        ),
    )


def vit(full: bool, batch: int) -> tuple[torch.nn.Module, Loss]:
    tiny = {"hidden_size": 48, "num_hidden_layers": 2, "intermediate_size": 96, "image_size": 32}
    config = transformers.ViTConfig(num_labels=1000, **({} if full else tiny))
    images = torch.randn(batch, 3, config.image_size, config.image_size)
    labels = torch.randint(config.num_labels, (batch,))
    return transformers.ViTForImageClassification(
        config
    ), lambda run: run(images, labels=labels).loss


def main() -> None:
    builders = {"unet": unet, "vit": vit}
    arguments = parse_arguments(__doc__, list(builders))
    full, device = arguments.size == "full", join()
    torch.manual_seed(torch.distributed.get_rank())  # The ranks all take rank 0's weights below.
    with device:
        model, loss_of = builders[arguments.model](full, arguments.batch_per_device)
    parallel = DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), arguments.learning_rate)

    def update() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=full):
            loss = loss_of(parallel)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    log_steps(update, arguments.steps)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
