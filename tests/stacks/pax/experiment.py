"""One of Pax's own experiments, shrunk until it suits a CPU."""

from paxml import experiment_registry
from paxml.tasks.lm.params import lm_cloud


@experiment_registry.register
class Tiny(lm_cloud.LmCloudTransformerAdam):
    NUM_LAYERS = 1
    NUM_HEADS = 2
    MODEL_DIMS = 32
    HIDDEN_DIMS = 64
    MAX_SEQ_LEN = 16
    PERCORE_BATCH_SIZE = 4
    LEARNING_RATE = 0.01

    def task(self):
        task = super().task()
        task.train.set(num_train_steps=4, eval_interval_steps=2, summary_interval_steps=1)
        task.train.learner.optimizer.lr_schedule.warmup_steps = 1
        return task
