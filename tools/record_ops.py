"""Record data/ops, graphs of many kinds of op with TensorFlow's own count of their FLOPs, and data/tf2.

Needs TensorFlow: `python tools/record_ops.py`.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import ops
from tensorflow.python.profiler.internal import flops_registry  # noqa: F401  (registers the formulas)

FOLDER = Path(__file__).parent.parent / "data/ops"
raw, v1 = tf.raw_ops, tf.compat.v1
UNARY = "Reciprocal Square Rsqrt Log Neg Relu Tanh Softmax LogSoftmax L2Loss"
BINARY = "Add AddV2 Sub Mul RealDiv Maximum Minimum Pow Greater GreaterEqual Less LessEqual Equal NotEqual"


def with_gradients(name, function, *inputs):
    with tf.name_scope(name):
        result = function(*inputs)
        return [result, *tf.gradients(result, inputs, grad_ys=result)]


def many_ops(fed):
    x, row, image = fed(6, 10), fed(10), fed(2, 8, 8, 4)
    yield from (getattr(raw, op)(**{_first_argument(op): x}) for op in UNARY.split())
    yield from (getattr(raw, op)(x=row, y=x) for op in (*BINARY.split(), "SquaredDifference"))
    yield raw.RsqrtGrad(y=x, dy=x), raw.AddN(inputs=[x, x, x]), raw.BiasAdd(value=x, bias=row)
    yield raw.BiasAddGrad(out_backprop=image), tf.reduce_sum(image, [1, 2]), tf.reduce_mean(image, 3, keepdims=True)
    yield tf.argmax(x, 1), tf.argmin(x, 0), tf.add(tf.cast(x, tf.int32), 1, name="integers")
    yield tf.matmul(x, fed(10, 7)), tf.matmul(x, fed(7, 6), transpose_a=True, transpose_b=True)
    yield tf.matmul(fed(3, 1, 4, 5), fed(2, 5, 6), name="broadcast")
    yield tf.matmul(fed(2, 5, 4), fed(2, 5, 6), adjoint_a=True, name="adjoint")
    yield tf.einsum("...qd,...kd->...qk", fed(2, 3, 4, 5), fed(3, 6, 5), name="attention")
    yield tf.einsum("abc,cde->abde", fed(2, 3, 4), fed(4, 5, 6), name="projection")
    for name, strides, padding in (("same", 1, "SAME"), ("strided", 2, "SAME"), ("valid", 1, "VALID")):
        convolve = lambda *pair, s=strides, p=padding: tf.nn.conv2d(*pair, s, p)  # noqa: E731
        yield with_gradients(name, convolve, image, fed(3, 3, 4, 5))
    yield tf.nn.conv2d(image, fed(3, 3, 2, 6), 1, "SAME", name="grouped")
    depthwise = lambda *pair: tf.nn.depthwise_conv2d(*pair, [1] * 4, "VALID")  # noqa: E731
    yield with_gradients("depthwise", depthwise, image, fed(3, 3, 4, 2))
    volume = lambda *pair: tf.nn.conv3d(*pair, [1] * 5, "VALID")  # noqa: E731
    yield with_gradients("volume", volume, fed(1, 4, 4, 4, 2), fed(2, 2, 2, 2, 3))
    yield tf.nn.dilation2d(image, fed(2, 2, 4), [1] * 4, "SAME", "NHWC", [1] * 4)
    yield with_gradients("max", lambda one: tf.nn.max_pool2d(one, 3, 2, "SAME"), image)
    yield with_gradients("average", lambda one: tf.nn.avg_pool2d(one, 2, 2, "VALID"), image)
    yield with_gradients("norm", lambda *three: v1.nn.fused_batch_norm(*three)[0], image, fed(4), fed(4))
    yield v1.nn.fused_batch_norm(image, *(fed(4) for _ in range(4)), is_training=False, name="frozen")[0]


def _first_argument(op):
    return {"Relu": "features", "Softmax": "logits", "LogSoftmax": "logits", "L2Loss": "t"}.get(op, "x")


def functions(fed):
    """The same name for an Einsum with another equation, a pool in a branch, and fused ops, some in a loop."""

    @tf.function
    def outer(a, b):
        return tf.einsum("ij,kl->ijkl", a, b)

    @tf.function
    def inner(a, b):
        return tf.einsum("ij,jk->ik", a, b)

    image, weights, bias = fed(1, 6, 6, 2), fed(5, 5), fed(5)
    yield outer(fed(2, 3), fed(3, 4)), inner(fed(2, 3), fed(3, 4))
    pools = (lambda size=size: tf.nn.max_pool2d(image, size, 1, "SAME") for size in (2, 3))
    yield tf.cond(fed() < 0, *pools)
    yield tf.math.rsqrt(tf.exp(tf.tanh(fed(7))))
    layer = lambda i, h: (i + 1, tf.nn.relu(tf.nn.bias_add(tf.matmul(h, weights), bias)))  # noqa: E731
    yield tf.while_loop(lambda i, _: i < 3, layer, (0, fed(4, 5)))[1]


def record(name, build, optimize):
    """Returns the graph."""
    feeds = {}

    def fed(*shape):
        placeholder = v1.placeholder(tf.float32, shape)
        feeds[placeholder] = np.full(shape, 0.5)
        return placeholder

    config, meta = v1.ConfigProto(), v1.RunMetadata()
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimize
    config.graph_options.optimizer_options.opt_level = 0 if optimize else v1.OptimizerOptions.L0
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:
        trace = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
        session.run(list(build(fed)), feeds, options=trace, run_metadata=meta)
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    (FOLDER / name / "graph.pb").write_bytes(graph.as_graph_def(add_shapes=not optimize).SerializeToString())
    (FOLDER / name / "run_meta_0.pb").write_bytes(meta.SerializeToString())
    return graph


class Layer(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(np.arange(6, dtype=np.float32).reshape(2, 3), name="kernel")
        self.scale = tf.Variable([0.5, -3.0], dtype=tf.bfloat16, trainable=False, name="scale")
        self.seen = tf.Variable(2**40, dtype=tf.int64, trainable=False, name="seen")
        self.words = tf.Variable(["one", "", "three"], trainable=False, name="words")

    @tf.function(input_signature=[tf.TensorSpec([4, 2])])
    def __call__(self, x):
        return tf.matmul(x, self.kernel)


def record_tf2(folder):
    """A SavedModel, and an event file with a function's graph."""
    layer = Layer()
    with tempfile.TemporaryDirectory() as scratch:
        with tf.summary.create_file_writer(scratch).as_default():
            tf.summary.trace_on()
            layer(tf.ones([4, 2]))
            tf.summary.trace_export("layer", step=0)
        tf.saved_model.save(layer, folder, signatures=layer.__call__)
        shutil.copy(next(Path(scratch).iterdir()), folder / "events.out.tfevents")
    (folder / "fingerprint.pb").unlink()


if __name__ == "__main__":
    record("functions", functions, optimize=True)
    graph = record("many", many_ops, optimize=False)
    counts = {op.name: ops.get_stats_for_node_def(graph, op.node_def, "flops").value for op in graph.get_operations()}
    known = {name: int(count) for name, count in counts.items() if count is not None}
    (FOLDER / "tensorflow_flops.json").write_text(json.dumps(known, indent=0) + "\n")
    record_tf2(FOLDER.with_name("tf2"))
