"""Training, and the run folders that the package shares with the program."""

import csv
import os
import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import tfcc
from common import PLAIN, Case, X, Y, fresh, program, run


def press_ctrl_c_after(line):
    """Sends a real SIGINT when that line is first printed."""
    write, lines = sys.stdout.write, [line]

    def watch(text):
        if lines and text.startswith(lines[0]):
            lines.clear()
            os.kill(os.getpid(), signal.SIGINT)
        return write(text)

    return mock.patch.object(sys.stdout, "write", watch)


class Runs(Case):
    def save_arrays(self):
        np.save("x.npy", X)
        np.save("y.npy", Y)
        return "--data=x.npy,y.npy"

    def test_a_fit_is_the_program_s_run(self):
        net = fresh()
        history = net.fit(X, Y, epochs=20, lr=0.05, batch_size=16, validation_split=0.2)
        self.assertGreater(history["val_accuracy"][-1], 0.85)
        flags = "--epochs=20", "--lr=0.05", "--batch-size=16", "--validation-split=0.2"
        self.assertIn("has already finished", run(program(), self.save_arrays(), *flags))
        run(program(), "--data=x.npy,y.npy", *flags, "--out=own")
        for name in "weights.safetensors", "history.csv":
            self.assertEqual(Path("own", name).read_bytes(), (net.run / name).read_bytes())
        with open("own/history.csv") as file:
            losses = [float(row["loss"]) for row in csv.DictReader(file)]
        np.testing.assert_allclose(history["loss"], losses, rtol=1e-7)
        run(program(), "predict", "--data=x.npy", "--out=own", "--to=p.npy")
        np.testing.assert_array_equal(net.predict(X), np.load("p.npy"))
        scores = net.evaluate(X[240:], Y[240:])
        self.assertEqual(list(scores), ["loss", "accuracy"])
        self.assertAlmostEqual(scores["loss"], history["val_loss"][-1], 6)

    def test_each_resumes_the_other_s_run(self):
        whole, net, last = fresh(), fresh(), fresh()
        whole.fit(X, Y, epochs=6)
        net.fit(X, Y, epochs=2, out="shared")
        self.assertIn(
            "at epoch 3", run(program(), self.save_arrays(), "--epochs=4", "--out=shared")
        )
        self.assertEqual(len(last.fit(X, Y, epochs=6, out="shared")["loss"]), 6)
        self.assertIn("at epoch 5", self.printed.getvalue())
        self.assert_same_weights(last, whole)

    def test_a_second_fit_goes_on_with_the_optimizer(self):
        whole, net, again = fresh(), fresh(), fresh()
        losses = whole.fit(X, Y, epochs=5)["loss"]
        self.assertEqual(net.fit(X, Y, epochs=3)["loss"] + net.fit(X, Y)["loss"], losses)
        self.assert_same_weights(net, whole)
        self.assertNotIn("already finished", self.printed.getvalue())
        # The script is run again.
        self.assertEqual(again.fit(X, Y, epochs=3)["loss"] + again.fit(X, Y)["loss"], losses)
        self.assertEqual(self.printed.getvalue().count("already finished"), 2)
        self.assertLess(net.fit(X[::2], Y[::2], lr=1e-4, epochs=1)["loss"][0], losses[-2])

    def test_out_names_one_run(self):
        whole, net = fresh(), fresh()
        whole.fit(X, Y, epochs=4)
        net.fit(X, Y, epochs=2, out="one")
        net.fit(X, Y, epochs=4, out="one")
        self.assert_same_weights(net, whole)
        with self.refuses("one holds a different run .--lr was"):
            net.fit(X, Y, epochs=5, out="one", lr=0.5)
        net.fit(X, Y, epochs=4, out="one", restart=True)
        self.assertTrue(Path("one/previous-1").exists())
        self.assert_same_weights(net, whole)

    def test_the_net_outlives_its_run(self):
        net = fresh()
        last = net.fit(X, Y, epochs=9)["loss"][-1]
        shutil.rmtree("runs")
        self.assertLess(net.evaluate(X, Y)["loss"], last)
        self.assertLess(net.fit(X, Y, epochs=1)["loss"][0], last)

    def interrupt(self, net):
        with press_ctrl_c_after("epoch 2/"), self.assertRaises(KeyboardInterrupt):
            net.fit(X, Y, epochs=10**6)
        self.assertIn("and saved; to go on, make the same call again", self.printed.getvalue())
        return len((net.run / "history.csv").read_text().splitlines()) - 1

    def test_ctrl_c_saves_and_the_same_call_resumes(self):
        whole, net = fresh(), fresh()
        epochs, folder = self.interrupt(net) + 2, net.run
        self.assertIs(signal.getsignal(signal.SIGINT), signal.default_int_handler)
        self.assertGreater(net.evaluate(X, Y)["accuracy"], 0.5)
        self.assertEqual(net.fit(X, Y, epochs=epochs), whole.fit(X, Y, epochs=epochs, out="whole"))
        self.assertEqual(net.run, folder)
        self.assert_same_weights(net, whole)

    def test_another_call_after_ctrl_c_keeps_what_was_learnt(self):
        net = fresh()
        self.interrupt(net)
        folder, before = net.run, net.evaluate(X, Y)["loss"]
        self.assertAlmostEqual(net.fit(X, Y, lr=0, epochs=1)["loss"][0], before, 5)
        self.assertNotEqual(net.run, folder)

    def test_the_time_limit_is_an_exception(self):
        net = fresh()
        with self.assertRaises(tfcc.Stopped):
            net.fit(X, Y, epochs=10**6, time_limit=0.05)
        self.assertTrue((net.run / "checkpoint.safetensors").exists())

    def test_a_failed_fit_leaves_the_net_as_it_was(self):
        net, same = fresh(), fresh()
        net.fit(X, Y)
        same.fit(X, Y)
        with self.refuses("not finite"):
            net.fit(X, Y, lr=3e38)
        with self.refuses("unknown flag --epoch; did you mean --epochs"):
            net.fit(X, Y, epoch=3)
        self.assert_same_weights(net, same)

    def test_keys_of_keras_s_fit(self):
        class EarlyStopping:
            monitor, mode, min_delta, patience, start_from_epoch = "val_loss", "auto", 0, 2, 0

        net = fresh()
        net.fit(X, Y, epochs=3)
        noise = np.roll(Y, 1)
        history = net.fit(X, Y, epochs=50, validation_data=(X, noise), callbacks=[EarlyStopping()])
        self.assertEqual(len(history["loss"]), 3)
        self.assertLess(history["loss"][0], 0.6)
        best = history["val_loss"][0]
        self.assertAlmostEqual(net.evaluate(X, noise)["loss"], best, 6)
        # The next fit starts from the best weights, and not from the checkpoint's.
        more = net.fit(
            X, Y, lr=0, epochs=1, validation_data=(X, noise), callbacks=[EarlyStopping()]
        )
        self.assertAlmostEqual(more["val_loss"][0], best, 6)
        with self.refuses("fit takes no object"):
            net.fit(X, Y, callbacks=[object()])

    def test_a_bar_is_drawn_in_a_notebook_and_not_in_a_log(self):
        many = np.tile(X, (1000, 1)), np.tile(Y, 1000)
        fresh().fit(*many, epochs=1, batch_size=2, verbose=0)
        self.assertEqual(self.printed.getvalue(), "")
        with mock.patch.dict(sys.modules, ipykernel=None):
            fresh().fit(*many, epochs=1, batch_size=3)
        self.assertRegex(self.printed.getvalue(), r"\repoch 1/1 \[[= ]{30}\] +\d+%  loss ")
        self.printed.truncate(0)
        fresh().fit(*many, epochs=1, batch_size=4)
        self.assertNotIn("\r", self.printed.getvalue())

    def test_a_sweep(self):
        net = fresh()
        study = net.sweep(
            {"lr": [1e-6, 0.05], "seed": [1, 2]}, X, Y, epochs=5, validation_split=0.2
        )
        self.assertEqual(len((study / "trials.csv").read_text().splitlines()), 5)
        mean, deviation = net.predict(X, ensemble=study)
        self.assertEqual((mean.shape, deviation.shape), ((300, 3), (300, 3)))
        net.load_weights(study)
        self.assertGreater(net.evaluate(X, Y)["accuracy"], 0.8)


class Weights(Case):
    def test_they_go_in_and_out(self):
        net, other = fresh(), fresh()
        with self.refuses("no trained weights"):
            net.predict(X[:1])
        self.assertEqual(net.weights["dense/kernel"].shape, (4, 8))
        bias = np.array([0.0, 1.0, 2.0])
        net.weights.update({"dense_1/kernel": np.zeros((3, 8)).T, "dense_1/bias": bias})
        for rows in 1, 300:
            expected = np.tile(np.exp(bias) / np.exp(bias).sum(), (rows, 1))
            np.testing.assert_allclose(net.predict(X[:rows]), expected, rtol=1e-6)
        net.fit(X, Y, lr=0, epochs=1)
        np.testing.assert_array_equal(net.weights["dense_1/bias"], bias)
        net.save_weights("saved.safetensors")
        other.load_weights("saved.safetensors")
        self.assert_same_weights(net, other)
        self.assertIn("[0.0, 1.0, 2.0]", run(program(), "weights", "--weights=saved.safetensors"))

    def test_bad_ones_change_nothing(self):
        net, same = fresh(), fresh()
        for values, message in [
            (np.zeros(4), r"has the shape \[3\], not \[4\]"),
            ([0, np.nan, 0], "would not be finite"),
            (["a", "b", "c"], "takes numbers"),
        ]:
            with self.refuses(message):
                net.weights.update({"dense/bias": np.ones(8), "dense_1/bias": values})
        with self.refuses("did you mean dense/bias"):
            net.weights["dense/bais"] = 0
        with self.assertRaisesRegex(ValueError, "read-only"):
            net.weights["dense/bias"][0] = 1
        Path("junk").write_text("no weights at all")
        with self.refuses("junk is not a safetensors file"):
            net.load_weights("junk")
        self.assert_same_weights(net, same)


class Compiling(Case):
    def test_errors_are_the_compiler_s(self):
        with self.refuses(r"^text.model:2:\d+: error: .*\n(.*\n)*.*dense"):
            tfcc.compile(PLAIN.replace("option lr", "option lr = densse(1)\noption old"))
        with self.refuses("absent.model"):
            tfcc.compile("absent.model")
        with self.assertRaisesRegex(TypeError, "cannot compile a dict"):
            tfcc.compile({})

    def test_flags_and_imports(self):
        Path("parts.model").write_text("def triple(x) { 3.0 * x }\n")
        source = 'import "parts.model"\nconst n = [1]\nmodel m() { [triple(ones(n)), 1.0 / 3] }'
        threes, third = tfcc.compile(source, define={"n": [2, 2]}, precision="f64").predict()
        np.testing.assert_array_equal(threes, np.full((2, 2), 3.0))
        self.assertEqual(third, 1 / 3)
