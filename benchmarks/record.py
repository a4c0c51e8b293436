"""Record the benchmarks' input: ResNet-50, trained with Adam under TensorFlow's full trace.

    python benchmarks/record.py FOLDER [--steps 100] [--only profile|raw]

FOLDER gets tfprof's profile.pb, and FOLDER/raw what it was made from: graph.pb, tfprof_log and run_meta_<step>.pb.
Run it in an environment of its own, with tensorflow-cpu and tf-keras.
"""

import argparse
import os
import re
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np
import tensorflow.compat.v1 as tf
import tf_keras as keras
from tensorflow.python.profiler import tfprof_logger
from tensorflow.python.util import _pywrap_tfprof as tfprof

BATCH, SIDE, CLASSES = 2, 64, 10


def training_step():
    """The op that trains one step, and what to feed it."""
    images = tf.placeholder(tf.float32, [BATCH, SIDE, SIDE, 3], name="images")
    labels = tf.placeholder(tf.int32, [BATCH], name="labels")
    net = keras.applications.ResNet50(weights=None, input_tensor=images, classes=CLASSES, classifier_activation=None)
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=net.output))
    rng = np.random.default_rng(0)
    feed = {images: rng.random(images.shape.as_list()), labels: rng.integers(0, CLASSES, BATCH)}
    return tf.train.AdamOptimizer(1e-4).minimize(loss), feed


def op_log_without_local_paths(graph):
    log = tfprof_logger.merge_default_with_oplog(graph)
    for key, text in list(log.id_to_string.items()):
        if os.path.isabs(text):
            in_library = re.search(r".*/((site-packages|lib/python[\d.]+)/.*)", text)
            log.id_to_string[key] = in_library[1] if in_library else os.path.basename(text)
    return log.SerializeToString()


def record(folder, steps, with_profile, with_raw):
    def keep_raw(name, data):
        if with_raw:
            (folder / "raw").mkdir(exist_ok=True)
            (folder / "raw" / name).write_bytes(data)

    tf.disable_v2_behavior()
    train, feed = training_step()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        graph = session.graph.as_graph_def(add_shapes=True).SerializeToString()
        op_log = op_log_without_local_paths(session.graph)
        keep_raw("graph.pb", graph)
        keep_raw("tfprof_log", op_log)
        tfprof.NewProfiler(graph, op_log)
        for step in range(steps):
            meta = tf.RunMetadata()
            session.run(train, feed, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=meta)
            keep_raw(f"run_meta_{step}.pb", meta.SerializeToString())
            if with_profile:
                tfprof.AddStep(step, b"", meta.SerializeToString(), b"")
    if with_profile:
        (folder / "profile.pb").write_bytes(tfprof.SerializeToString())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--only", choices=["profile", "raw"])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    record(args.folder, args.steps, with_profile=args.only != "raw", with_raw=args.only != "profile")
