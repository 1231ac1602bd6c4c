"""The package is a guest in Python's process."""

import multiprocessing
import os
import resource
import signal
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import tfcc
from common import Case, X, Y, fresh

WIDE = """
model wide(x: f32[4096]) { dense(x, 1) }
train {
  loss = mse
  optimizer = adam()
}
"""


def status(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(key))


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


class Process(Case):
    def test_nothing_of_the_process_changes(self):
        def state():
            files = len(os.listdir("/proc/self/fd"))
            signals = [status(key) for key in ("SigIgn", "SigBlk")]
            caught = int(status("SigCgt"), 16) & 0x7FFFFFFF  # the rest are the C library's
            return (
                files,
                signals,
                caught,
                os.sched_getaffinity(0),
                np.float32(1e-40) * np.float32(2),
            )

        np.savez("all.npz", x=X, y=Y)
        net, before = fresh(), state()
        net.fit("all.npz")
        net.predict(X, to="p.npy")
        net.predict(X[:1])
        self.assertEqual(state(), before)
        np.savez("all.npz", x=X[:9], y=Y[:9])  # a later command does not mind
        self.assertEqual(len(net.predict("all.npz")), 9)

    def test_threads_and_forks_during_a_fit(self):
        net = fresh()
        net.fit(X, Y)
        expected, few = net.predict(X), net.predict(X[:2])

        def work():
            np.testing.assert_array_equal(net.predict(X), expected)
            np.testing.assert_array_equal(net.predict(X[:2]), few)
            assert net.fit(X, Y, out="child")["loss"][-1] < 0.7

        def fit():
            with self.assertRaises(tfcc.Stopped):
                net.fit(X, Y, epochs=10**7, time_limit=1, out="long", threads=1)

        with ThreadPoolExecutor(4) as pool:
            for rows in pool.map(lambda rows: net.predict(X[:rows]), [2, 300] * 8):
                np.testing.assert_array_equal(rows, few if len(rows) == 2 else expected)
            fitting = pool.submit(fit)
            while not Path("long").exists():  # Python runs while the fit does
                threading.Event().wait(0.002)
            with self.refuses("while a command runs"):
                net.load_weights("initial")
            self.assertEqual(in_child(work), 0)
            fitting.result()

    def test_an_array_of_the_right_form_is_not_copied(self):
        net, x, y = fresh(WIDE), np.ones((8192, 4096), np.float32), np.ones(8192)

        def growth(values):
            Path("/proc/self/clear_refs").write_text("5")
            before = int(status("VmRSS"))
            net.fit(values, y, epochs=1, batch_size=64)
            return (int(status("VmHWM")) - before) * 1024 / x.nbytes

        self.assertLess(growth(x), 0.5)
        self.assertGreater(growth(x[::-1]), 0.9)

    def test_a_file_size_limit_is_an_error(self):
        net = fresh()

        def work():
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))
            with self.refuses("File too large"):
                net.fit(X, Y)

        self.assertEqual(in_child(work), 0)

    @unittest.skipIf("asan" in os.environ.get("LD_PRELOAD", ""), "it needs all addresses")
    def test_running_out_of_memory_is_an_error(self):
        net, rows = fresh(), 10**7
        net.fit(X, Y)
        labels = pd.Categorical.from_codes(np.zeros(rows, np.int8), ["long" * 100])

        def work():
            limit = int(status("VmSize")) * 1024 + (400 << 20)
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
            with self.refuses("out of memory"):
                net.fit(np.broadcast_to(X[0], (rows, 4)), labels, threads=1)
            net.save_weights("rescued")

        self.assertEqual(in_child(work), 0)
        self.assertTrue(Path("rescued").exists())
