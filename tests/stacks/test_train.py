import jax
import numpy as np
from jax.sharding import Mesh

from models.llama import Config, Llama
from models.train import Trainer, batches

CONFIG = Config(layers=1)


def losses(trainer, steps):
    return [step.loss for step in trainer.train(batches(8, 16, CONFIG.vocabulary, seed=0), steps)]


def test_sharded_training_learns_and_agrees_with_one_device():
    trainer = Trainer(CONFIG, Mesh(jax.devices()[:2], ("fsdp",)))
    sharded = losses(trainer, 30)
    assert sharded[-1] < sharded[0] / 2

    kernel = trainer.state[0]["params"]["logits"]["kernel"]
    assert [shard.data.shape[0] for shard in kernel.addressable_shards] == [CONFIG.width // 2] * 2

    alone = losses(Trainer(CONFIG, Mesh(jax.devices()[:1], ("fsdp",))), 5)
    np.testing.assert_allclose(sharded[:5], alone, rtol=2e-2)


def test_a_token_cannot_see_later_ones():
    model, tokens = Llama(CONFIG), np.arange(8, dtype=np.int32)[None]
    parameters = jax.jit(model.init)(jax.random.key(0), tokens)
    changed = tokens.copy()
    changed[0, 5] = 33
    before, after = (jax.jit(model.apply)(parameters, each)[0] for each in (tokens, changed))
    np.testing.assert_allclose(before[:5], after[:5], atol=1e-5)
    assert not np.allclose(before[6:], after[6:], atol=1e-5)
