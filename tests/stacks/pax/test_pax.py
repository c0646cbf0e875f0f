"""Pax's own train and eval loop, on the CPU."""

import subprocess
import sys

import tensorflow as tf

from tests.stacks.pax import experiment


def losses(directory):
    """By step, from TensorBoard's events."""
    return {
        event.step: float(tf.make_ndarray(value.tensor))
        for path in directory.glob("events.*")
        for event in tf.compat.v1.train.summary_iterator(str(path))
        for value in event.summary.value
        if value.tag == "loss"
    }


def test_four_steps_with_evaluation(tmp_path):
    flags = [f"--exp={experiment.__name__}.Tiny", f"--job_log_dir={tmp_path}", "--eval_on_test"]
    subprocess.run([sys.executable, "-m", "paxml.main", *flags], check=True)

    train = losses(tmp_path / "summaries/train")
    (directory,) = tmp_path.glob("summaries/eval_test*")
    evaluation = losses(directory)
    assert sorted(train) == [1, 2, 3, 4] and train[4] < train[1]
    assert sorted(evaluation) == [2, 4] and evaluation[4] < evaluation[2]
