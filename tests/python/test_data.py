"""Every form of data gives what the same values give in a file."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from common import MODELS, Case, X, Y, fresh, program, run

NAMES = np.array(["ash", "birch", "çedar"])
COLUMNS = list("abcd")
FIELDS = """
data(mass: f32 from "Mass (g)", count: f32, site: category(4), day: date,
     target: category(3) from "tree") {
  x = concatenate([nan_to_num(stack([mass, count, day[0] / 20000.0])), one_hot(site, 4)])
}
model fields(x: f32[7]) { dense(x, 3, activation = softmax) }
train {
  loss = sparse_categorical_crossentropy
  optimizer = adam(learning_rate = 0.05)
}
"""
SEVERAL = """
model several(pair: f32[2], token: i32) {
  h = concatenate([pair, embedding(token, 3, 2)])
  [dense(h, 2), dense(h, 1)]
}
train {
  loss = [mse, mae]
  optimizer = adam()
}
"""
PAIR = """
model pair(x: f32[2]) { dense(x, 2) }
train {
  loss = mse
  optimizer = adam()
}
"""


class Arrays(Case):
    def test_any_order_and_type_is_the_same_run(self):
        x = (X * 8).astype(int).astype(np.float32)
        first = fresh()
        first.fit(x, Y)
        expected = first.predict(x)
        unaligned = np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
        for values, labels in [
            (np.asfortranarray(x, np.float64), Y.astype(np.uint8)),
            (x.astype(">i2"), Y.astype(float)[:, None]),
            (np.repeat(x[::-1].astype(np.float16), 2, 1)[::-1, ::2], list(Y)),
            (x.astype(np.longdouble), pd.Series(Y, dtype="Int64")),
            (x.astype(object), Y.astype(object)),
            (x.tolist(), Y.tolist()),
            ([unaligned], [Y]),
            ({"sizes": x}, Y),
        ]:
            net = fresh()
            net.fit(values, labels)
            self.assertEqual(net.run, first.run)
            np.testing.assert_array_equal(net.predict(values), expected)
            if isinstance(values, np.ndarray):
                np.testing.assert_allclose(net.predict(values[3:8]), expected[3:8], rtol=1e-5)

    def test_dicts_and_paths_are_the_same_run_too(self):
        first = fresh()
        scores = first.fit(X, Y, validation_data=(X[:9], Y[:9]))
        with self.refuses("had its rows as arrays"):
            first.evaluate()
        np.savez("all.npz", x=X, y=Y)
        np.save("x.npy", X)
        np.save("y.npy", Y)
        held = {"x": X[:9], "y": Y[:9]}
        for data in (
            ({"x": X, "y": Y},),
            (np.load("all.npz"),),
            (Path("all.npz"),),
            ("x.npy", "y.npy"),
        ):
            net = fresh()
            self.assertEqual(net.fit(*data, validation_data=held), scores)
            self.assertEqual(net.run, first.run)

    def test_bad_data_is_named(self):
        net = fresh()
        net.load_weights("initial")
        gap = X.copy()
        gap[4, 2] = np.nan
        masked = np.ma.masked_invalid(gap)
        masked.data[4, 2] = 0
        for x, message in [
            (X[:4].T[:, :3], r"each row is \[3\], but the input `sizes` is \[4\]"),
            (X[0], "first axis counts rows"),
            (X[:0], "has no rows"),
            (np.float32(1), "one number"),
            (gap[:9], "row 5, column 3.*missing"),
            (masked[:9], "row 5, column 3.*missing"),
            (X[:2].astype(float) * 1e300, "does not fit"),
            (X[:2].astype(complex), "complex128, which are neither"),
            (NAMES[Y], "holds text, but `sizes` takes numbers"),
            ([[1, 2, 3, 4], [1]], "is no array|holds a list"),
            (iter(X), "dense array"),
            ({"size": X, "other": X}, 'did you mean "size"'),
            (np.zeros((1,) * 20), "20 axes"),
        ]:
            with self.subTest(message), self.refuses(message):
                net.predict(x)
        for x, y, message in [
            (X, Y[1:], "has 300 rows, but .* has 299"),
            (X, Y * 2 + np.arange(300) % 2, "is outside 0 to 2"),
            (X, np.eye(3)[Y], "look one-hot"),
            (X, None, "no array"),
            (None, Y, "has no inputs"),
            ("x.npy", Y, "both be paths"),
        ]:
            with self.subTest(message), self.refuses(message):
                net.fit(x, y)
        with self.refuses("groups takes the name of an array"):
            net.fit(X, Y, groups=Y)

    def test_several_inputs_and_outputs(self):
        net, other = fresh(SEVERAL), fresh(SEVERAL)
        net.fit([X[:, :2], Y], [X[:, 2:], X[:, 0]])
        other.fit({"token": Y, "pair": X[:, :2]}, (X[:, 2:], X[:, 0]))
        self.assertEqual(other.run, net.run)
        few, all_ = net.predict([X[:5, :2], Y[:5]]), net.predict({"token": Y, "pair": X[:, :2]})
        self.assertEqual([values.shape for values in all_], [(300, 2), (300, 1)])
        for i in 0, 1:
            np.testing.assert_allclose(few[i], all_[i][:5], rtol=1e-5)
        with self.refuses("1 array for the model's 2 inputs: `pair`, `token`"):
            net.predict(X[:5, :2])
        with self.refuses("y has the keys .'b', 'a'., but the model's targets are"):
            net.fit([X[:, :2], Y], {"b": X[:, 0], "a": X[:, 2:]})
        with self.refuses("index 3 is outside 0 to 2"):
            net.predict([X[:1, :2], np.array([3])])
        with self.refuses("has 2 rows, but .* has 1"):
            net.predict([X[:2, :2], Y[:1]])


class Tables(Case):
    def test_plain_inputs_remember_their_columns(self):
        table = pd.DataFrame(X, columns=COLUMNS).assign(tree=NAMES[Y])
        table.to_csv("table.csv", index=False)
        run(program(), "--data=table.csv", "--out=own")
        run(program(), "predict", "--out=own", "--to=p.npy")
        fresh().fit(X, Y)  # the same run, whose weights know no names
        for data, flags in [
            ((table,), {}),
            ((table[["tree", *COLUMNS]].astype({"tree": "category"}),), {"target": "tree"}),
            ((table[COLUMNS], table["tree"]), {}),
            ((table[COLUMNS].to_records(index=False), NAMES[Y]), {}),
        ]:
            net = fresh()
            net.fit(*data, **flags)
            self.assertEqual(net.classes, list(NAMES))
            for x in table[COLUMNS[::-1]], table, "table.csv", X:
                np.testing.assert_array_equal(net.predict(x), np.load("p.npy"))
            self.assertEqual(net.evaluate(table[COLUMNS], table["tree"]), net.evaluate("table.csv"))
        with self.refuses('no column "a", which the model was trained with'):
            net.predict(table.rename(columns={"a": "A"}))
        with self.refuses('"oak" is not a class'):
            net.evaluate(X[:1], ["oak"])

    def test_a_finished_run_takes_the_labels_of_the_latest_call(self):
        for labels, classes in (Y + 1, [1, 2, 3]), (Y, None), (NAMES[Y], list(NAMES)):
            net = fresh()
            net.fit(X, labels)
            self.assertEqual(net.classes, classes)

    def test_a_level_is_found_in_any_programs_spelling(self):
        net = fresh(
            "model level(site: category(3)) { embedding(site, 3, 1) }\n"
            + PAIR[PAIR.index("train") :]
        )
        for trained, later in [([False, True], "FALSE TRUE"), (["2", "1e+05"], "2.0 100000")]:
            net.load_weights("initial")
            table = pd.DataFrame({"site": trained})
            net.fit(table, [[0.0], [1.0]])
            Path("later.csv").write_text("\n".join(["site", *later.split()]))
            np.testing.assert_array_equal(net.predict("later.csv"), net.predict(table))

    def test_targets_remember_theirs(self):
        table, net = pd.DataFrame(X, columns=COLUMNS), fresh(PAIR)
        net.fit(table[["a", "b"]], table[["c", "d"]])
        scores = net.evaluate(X[:, :2], X[:, 2:])
        self.assertEqual(net.evaluate(table[["b", "a"]], table[["d", "c"]]), scores)
        self.assertEqual(net.evaluate(table[COLUMNS[::-1]]), scores)
        with self.refuses('no target "c"'):
            net.evaluate(table[["a", "b"]], table[["a", "d"]])

    def test_fields_with_text_dates_and_gaps(self):
        table = pd.DataFrame(
            {
                "tree": NAMES[Y],
                "Mass (g)": np.where(Y == 1, np.nan, X[:, 0].astype(float)),
                "count": pd.array([None if label == 2 else label for label in Y], dtype="Int64"),
                "site": pd.Categorical(np.array(["wet", None, "dry"])[Y], ["wet", "unused", "dry"]),
                "day": pd.date_range("2020-01-01", periods=300),
            }
        )
        table.to_csv("table.csv", index=False)
        first = fresh(FIELDS)
        first.fit("table.csv")
        for data in [
            (table,),
            (table.drop(columns="tree").astype({"site": object, "day": str}), table["tree"]),
            ({name: table[name] for name in table},),
        ]:
            net = fresh(FIELDS)
            net.fit(*data)
            self.assertEqual(net.run, first.run)
            np.testing.assert_array_equal(net.predict(data[0]), first.predict("table.csv"))
        net.predict(table, to="p.csv", keep="day")
        self.assertTrue(Path("p.csv").read_text().splitlines()[1].startswith("2020-01-01,"))
        table.loc[6, "day"] = pd.NaT
        with self.refuses("day, row 7: the value is missing"):
            net.predict(table)

    def test_a_forecast_with_windows(self):
        table = pd.DataFrame({"Date": pd.date_range("1989-06-01", periods=300), "Temp": X[:, 0]})
        table.to_csv("days.csv", index=False)
        source = (MODELS / "weather.model").read_text()
        net, other = fresh(source), fresh(source)
        net.fit(table, epochs=2, test_from="1990-03-01", out="one")
        other.fit("days.csv", epochs=2, test_from="1990-03-01", out="two")
        self.assert_same_weights(net, other)
        np.testing.assert_array_equal(
            pickle.loads(pickle.dumps(net)).predict(table), other.predict()
        )
