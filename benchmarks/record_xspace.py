"""Record an XSpace of a small model's training, fed by tf.data. Needs TensorFlow: record_xspace.py FILE [STEPS].

The model is deep and narrow, so that the trace grows quickly: the default number of steps gives over 100 MB.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

LAYERS, WIDTH, BATCH = 40, 16, 8


def record(output: Path, steps: int) -> None:
    kernels = [tf.Variable(tf.random.normal([WIDTH, WIDTH], stddev=0.1, seed=layer)) for layer in range(LAYERS)]
    biases = [tf.Variable(tf.zeros([WIDTH])) for _ in range(LAYERS)]
    examples = tf.data.Dataset.from_tensor_slices(tf.random.normal([1024, WIDTH], seed=0))
    batches = iter(examples.repeat().map(tf.nn.l2_normalize).batch(BATCH).prefetch(1))

    @tf.function
    def train_step() -> None:
        activations = next(batches)
        with tf.GradientTape() as tape:
            for layer, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
                with tf.name_scope(f"dense_{layer}"):
                    activations = tf.tanh(activations @ kernel + bias)
            loss = tf.reduce_mean(tf.square(activations))
        gradients = tape.gradient(loss, kernels + biases)
        with tf.name_scope("SGD"):
            for variable, gradient in zip(kernels + biases, gradients, strict=True):
                variable.assign_sub(0.01 * gradient)

    train_step()
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            for step in range(steps):
                with tf.profiler.experimental.Trace("train", step_num=step, _r=1):
                    train_step()
        shutil.move(next(Path(folder).rglob("*.xplane.pb")), output)
    print(f"{output}: {output.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    record(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 4500)
