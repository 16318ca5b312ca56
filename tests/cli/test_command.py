"""The command, from a file to predictions."""

import io
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables import QUICK as QUICK_MODEL
from tables import grades, houses

import deltaprop
from deltaprop.tabular.data.target_statistics import TargetValues
from deltaprop.tabular.objectives.inference import inferred_task

QUICK = "--hidden 16 --epochs 20 --members 2"
X, PRICE = houses()


@pytest.fixture
def trained(run):
    pd.concat([X, PRICE], axis=1).to_csv("houses.csv", index=False)
    X[:20].to_csv("new.csv", index=False)
    return run(f"train houses.csv --target price {QUICK}")


def table(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


def exact_table(text):
    """Before version 3.1, pandas' own parser can miss the last bit of a number."""
    converters = dict.fromkeys(["prediction", "lower", "upper"], float)
    return pd.read_csv(io.StringIO(text), keep_default_na=False, converters=converters)


def test_train_says_what_it_read_and_how_good_it_is(trained):
    for said in (
        "300 rows",
        "Task: regression",
        "id      category  left out: it is different in every row",
        "sold    date",
        "s left",
    ):
        assert said in trained.err
    assert "RMSE" in trained.out
    assert "baseline" in trained.out


@pytest.mark.parametrize("name", ["codes.csv", "codes.parquet"])
@pytest.mark.parametrize("flag", ["", "--stream"])
def test_long_labels_keep_their_last_digits(run, name, flag):
    level = np.arange(300) % 3
    labels = (2**60 + level).tolist()
    frame = pd.DataFrame({"level": level, "label": [Decimal(label) for label in labels]})
    frame.to_csv("codes.csv", index=False)
    frame.to_parquet("codes.parquet")
    run(f"train {name} --target label {QUICK} {flag}")
    assert table(run("predict codes.model codes.csv").out).prediction.tolist() == labels
    for scored in ("codes.csv", "codes.parquet"):
        assert json.loads(run(f"evaluate codes.model {scored} --json").out)["accuracy"] == 1


@pytest.mark.filterwarnings("default:Column 'code'")
@pytest.mark.parametrize("first", [2**60, 10**25])
def test_long_codes_in_a_file_are_pointed_out(run, first):
    X.assign(code=[first + k % 3 for k in range(len(X))], price=PRICE).to_csv("h.csv", index=False)
    assert "16 digits" in run(f"train h.csv --target price {QUICK}").err
    assert "16 digits" not in run(f"train h.csv --target price {QUICK} --categorical code").err


@pytest.mark.parametrize("flag", ["", "--stream"])
def test_unsigned_labels_keep_their_last_digits(run, flag):
    level = np.arange(300) % 3
    labels = np.array([5, 2**63 + 1, 2**63 + 2], np.uint64)[level]
    pd.DataFrame({"level": level, "label": labels}).to_parquet("codes.parquet")
    run(f"train codes.parquet --target label --task classification {QUICK} {flag}")
    run("predict codes.model codes.parquet -o out.parquet")
    assert pd.read_parquet("out.parquet").prediction.tolist() == labels.tolist()


@pytest.mark.parametrize("flag", ["", "--stream"])
def test_decimal_labels_past_64_bits_are_kept_or_said_to_be_rounded(run, flag):
    level = np.arange(300) % 3
    labels = np.array([Decimal(5), Decimal(10**20 + 1), Decimal(10**20 + 2)])[level]
    frame = pd.DataFrame({"level": level, "label": labels})
    frame.to_parquet("codes.parquet")
    frame[level == 0].to_parquet("short.parquet")
    train = f"train codes.parquet --target label {QUICK} {flag}"
    assert "rounded to 16 digits" in run(f"{train} -o rounded.model").err
    assert "16 digits" not in run(f"{train} --categorical label").err
    run("predict codes.model codes.parquet -o out.parquet")
    assert pd.read_parquet("out.parquet").prediction.tolist() == list(map(str, labels))
    for name in ("codes", "short"):
        assert json.loads(run(f"evaluate codes.model {name}.parquet --json").out)["accuracy"] == 1


def test_long_labels_in_a_folder_of_text_and_parquet(run, tmp_path):
    level = np.arange(300) % 3
    frame = pd.DataFrame({"level": level, "label": 2**60 + level})
    (tmp_path / "parts").mkdir()
    frame.to_csv("parts/a.csv", index=False)
    frame.to_parquet("parts/b.parquet")
    run(f"train parts --target label -o codes.model {QUICK}")
    assert json.loads(run("evaluate codes.model parts --json").out)["accuracy"] == 1
    (tmp_path / "beyond.csv").write_text(f"level,label\n0,{2**60}\n1,{2**64}\n")
    assert "rounded to 16 digits" in run("evaluate codes.model beyond.csv").err


def test_labels_that_are_floats_match_the_whole_numbers_that_round_to_them(run):
    level = np.arange(300) % 3
    frame = pd.DataFrame({"level": level, "label": 2**60 + 1 + level * 10**6})
    frame.to_csv("codes.csv", index=False)
    model = deltaprop.TabularClassifier(hidden_layer_sizes=(16,), epochs=20, random_state=0)
    model.fit(frame[["level"]], frame.label.astype(float)).save("codes.model")
    scores = run("evaluate codes.model codes.csv --target label --json").out
    assert json.loads(scores)["accuracy"] == 1


def test_times_keep_their_spelling_as_labels(run):
    shifts = ["06:00", "14:00", "22:00"] * 100
    pd.DataFrame({"level": np.arange(300) % 3, "shift": shifts}).to_csv("s.csv", index=False)
    run(f"train s.csv --target shift --task classification {QUICK}")
    assert table(run("predict s.model s.csv").out).prediction.tolist() == shifts
    assert json.loads(run("evaluate s.model s.csv --json").out)["accuracy"] == 1


def test_true_and_false_are_scored_as_numbers_by_a_regression(run):
    frame = pd.DataFrame({"x": np.arange(300) % 2, "y": np.arange(300) % 2})
    frame.to_csv("d.csv", index=False)
    frame.astype({"y": bool}).to_csv("truths.csv", index=False)
    run(f"train d.csv --target y --task regression {QUICK}")
    assert run("evaluate d.model truths.csv").out == run("evaluate d.model d.csv").out


def test_a_known_level_in_the_last_row_is_no_total(run, tmp_path):
    frame = pd.DataFrame({"quality": ["Average", "Good", "Poor"] * 100, "y": [2.5, 3.5, 1.5] * 100})
    frame.to_csv("d.csv", index=False)
    run(f"train d.csv --target y {QUICK}")
    (tmp_path / "new.csv").write_text("quality,id\nGood,1\nAverage,2\n")
    assert len(table(run("predict d.model new.csv").out)) == 2
    (tmp_path / "new.csv").write_text("id,quality\n1,Good\nAverage,\n")
    assert "'Average' row" in run("predict d.model new.csv", status=1).err


@pytest.mark.parametrize(
    ("cells", "word"),
    [
        (pd.Categorical(["a", "b", "unknown"]), "unknown"),
        (np.array([1, 2, -999.9], np.float32), "-999.9"),
        (np.array([Decimal(1), Decimal(2), Decimal(-999)]), "-999"),
    ],
)
def test_a_missing_word_counts_in_every_type(run, cells, word):
    level = np.arange(300) % 3
    pd.DataFrame({"x": cells[level], "y": level * 1.5}).to_parquet("d.parquet")
    assert "100 missing" in run(f"train d.parquet --target y {QUICK} --missing={word}").err
    assert json.loads(run("evaluate d.model d.parquet --json").out)["r2"] > 0.9


def test_blank_rows_among_a_sheets_data_are_counted(run, trained):
    X[:3].reindex([0, -1, 1, 2, -2, -3]).to_excel("new.xlsx", index=False)
    assert "Blank rows skipped: 1." in run("predict houses.model new.xlsx").err


def test_a_wide_range_of_whole_numbers_is_a_quantity():
    values = TargetValues.of(np.array([-6 * 10**18, 0, 6 * 10**18] * 100))
    assert inferred_task(values)[0] == "regression"


def test_the_command_and_python_make_one_model(run, trained):
    model = deltaprop.TabularRegressor(
        hidden_layer_sizes=(16,), epochs=20, n_members=2, random_state=0
    ).fit(X, PRICE)
    result = exact_table(run("predict houses.model new.csv --keep id,town --interval 0.8").out)
    assert list(result) == ["id", "town", "prediction", "lower", "upper"]
    assert result.town.tolist() == X.town[:20].tolist()
    assert_array_equal(result.prediction, model.predict(X[:20]))
    assert_array_equal(result[["lower", "upper"]], model.predict_interval(X[:20], 0.8))
    scores = json.loads(run("evaluate houses.model houses.csv --json").out)
    assert scores["r2"] == pytest.approx(model.score(X, PRICE))
    assert scores["baseline"]["rmse"] == pytest.approx(PRICE.std(ddof=0))
    model.save("python.model")
    assert json.loads(run("evaluate python.model houses.csv --json").out) == scores
    assert json.loads(run("inspect houses.model --json").out)["held_out"]["rmse"] == model.oof_loss_


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        ("csv", pd.read_csv),
        ("csv.gz", pd.read_csv),
        ("tsv", pd.read_table),
        ("xlsx", lambda path: pd.read_excel(path, engine="openpyxl")),
        ("parquet", pd.read_parquet),
        ("json", pd.read_json),
    ],
)
def test_output_formats(run, trained, suffix, reader):
    assert run(f"predict houses.model new.csv -o out.{suffix}").out == ""
    assert_allclose(
        reader(f"out.{suffix}").prediction, deltaprop.load("houses.model").predict(X[:20])
    )


def test_classes_and_rows_with_no_target(run):
    labels = grades(PRICE).mask(X.index < 7)
    X.assign(grade=labels).to_csv("graded.csv", index=False)
    assert (
        "Rows with no 'grade', left out: 7" in run(f"train graded.csv --target grade {QUICK}").err
    )
    result = table(run("predict graded.model graded.csv").out)
    assert list(result) == ["prediction", "probability_None", "probability_high", "probability_low"]
    accuracy = json.loads(run("evaluate graded.model graded.csv --json").out)["accuracy"]
    assert accuracy == pytest.approx((result.prediction == labels)[7:].mean())
    assert accuracy > 0.8


def test_new_data_is_read_as_the_training_data_was(run):
    style = {
        "index": False,
        "header": False,
        "sep": ";",
        "decimal": ",",
        "date_format": "%d/%m/%Y",
        "encoding": "cp1252",
    }
    pd.concat([PRICE, X], axis=1).to_csv("old.csv", **style)
    run(f"train old.csv --target 0 --encoding cp1252 {QUICK}")
    doubtful = X[(X.sold.dt.day <= 12) & (X.town == "Köln, Süd")][:1]
    doubtful.to_csv("one.csv", **style)
    assert_array_equal(
        table(run("predict old.model one.csv").out).prediction,
        deltaprop.load("old.model").predict(doubtful.to_numpy()),
    )


def test_text_stays_text(run):
    labels = ["=1+1", "\x1b[31m[red]@x", "-2"]
    pd.DataFrame(
        {"=HYPERLINK()": np.arange(90) % 3, "\x1b]0;x\x07[bold]": labels * 30, "y": labels * 30}
    ).to_csv("odd.csv", index=False)
    results = [
        run(command)
        for command in (
            f"train odd.csv --target y {QUICK}",
            "inspect odd.model",
            "predict odd.model odd.csv --keep 0,1",
        )
    ]
    assert all("\x1b" not in each.out + each.err for each in results)
    assert "[bold]" in results[0].err
    assert results[2].out.startswith("'=HYPERLINK(),")
    assert table(results[2].out).prediction[:3].tolist() == ["'=1+1", "\\x1b[31m[red]@x", "-2"]
    run("predict odd.model odd.csv --keep 0,1 -o out.xlsx")
    assert {
        cell.data_type for row in openpyxl.load_workbook("out.xlsx").active for cell in row
    } == {"s", "n"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train houses.csv --target prise", "Did you mean 'price'?"),
        ("train absent.csv --target price", "absent.csv: No such file"),
        ("train houses.csv --target price -o nowhere/m", f"{Path('nowhere/m')}: Cannot write it"),
        ("train houses.csv --target price -o ./houses.csv", "would overwrite"),
        ("train houses.csv --target town --task regression", "regression needs numbers"),
        ("train houses.csv --target id", "--task classification"),
        ("train houses.csv --target sold", "holds dates"),
        ("train houses.csv --target price --activation tan", "Did you mean 'tanh'?"),
        ("train houses.csv --target price --hidden 9999999,9999999", "Use smaller layers"),
        ("train houses.csv --target price --encoding klingon", "is not known"),
        ("train houses.csv --target price --checkpoint c", "--stream"),
        ("predict houses.model new.csv -o houses.model", "would overwrite"),
        ("predict houses.model new.csv --keep idd -o out.csv", "Did you mean 'id'?"),
        ("predict houses.model new.csv --interval 90", "between 0 and 1"),
        ("predict new.csv houses.model", "not a deltaprop model file"),
        ("evaluate houses.model new.csv", "no column 'price'"),
        ("export houses.model -o houses.model", "would overwrite"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(run, trained, tmp_path, command, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(command, status=1)
    assert message in result.err.splitlines()[-1]
    assert (result.out, result.err.count("Error:"), "Training" in result.err) == ("", 1, False)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_too_large_for_memory_names_the_flag(run, trained, monkeypatch):
    monkeypatch.setattr("deltaprop.tabular.data.file.free_bytes", lambda: 1000)
    assert "--stream" in run("train houses.csv --target price", status=1).err


@pytest.mark.parametrize(
    ("values", "task"),
    [
        ([2, 4] * 20, "classification"),
        (list(range(10)) * 9, "classification"),
        ([0.5, 1.5, 2.5] * 9, "regression"),
        (np.repeat(range(3, 9), [1, 5, 60, 50, 20, 2]), "regression"),
        (range(30), "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    assert inferred_task(TargetValues.of(np.array(values, float)))[0] == task


def test_pipes(run, trained):
    piped = subprocess.run(
        [sys.executable, "-m", "deltaprop", "predict", "houses.model", "-", "--json"],
        input=X[:20].to_csv(index=False).encode(),
        capture_output=True,
        check=True,
    )
    assert json.loads(piped.stdout) == json.loads(run("predict houses.model new.csv --json").out)


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "deltaprop", "train", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "--target" in imports.stdout
    assert not {"numpy", "pyarrow", "sklearn", "matplotlib"} & set(imports.stderr.split())


def test_demo_and_export(run, trained, tmp_path):
    assert "probability_A" in run("demo").out
    run("export houses.model")
    assert b"area" in (tmp_path / "houses.onnx").read_bytes()


@pytest.mark.parametrize(
    ("header", "row", "new", "same_as"),
    [
        ("", "{i},{i},{i},{i}.5", "0,1,2\n5.1,3,1.4", [[0, 1, 2], [5.1, 3, 1.4]]),
        ("", "{i},{i},{i},{i}.5", "1,,\n1,2,3", [[1, None, None], [1, 2, 3]]),
        ("a;y\n", "{i},5;{i}", 'a\n1,5\n""\n2,5', [[1.5], [None], [2.5]]),
        ("a\tb\ty\n", "{i},5\t{i}00\t{i}", "a\tb\n3\t1.200", [[3, 1200]]),
    ],
)
def test_no_row_of_new_data_is_lost_or_misread(run, tmp_path, header, row, new, same_as):
    (tmp_path / "d.csv").write_text(header + "\n".join(row.format(i=i) for i in range(1, 40)))
    (tmp_path / "new.csv").write_text(new)
    run(f"train d.csv --target {'y' if header else 3} {QUICK}")
    assert_array_equal(
        exact_table(run("predict d.model new.csv").out).prediction,
        deltaprop.load("d.model").predict(same_as),
    )


def test_a_change_of_unit_is_noted_and_fractions_can_be_labels(run, tmp_path):
    (tmp_path / "d.csv").write_text(
        "r,y\n" + "\n".join(f"{i}%,{0.5 + (i > 20)}" for i in range(40))
    )
    (tmp_path / "new.csv").write_text("r\n12")
    run(f"train d.csv --target y {QUICK}")
    assert json.loads(run("evaluate d.model d.csv --json").out)["accuracy"] > 0.9
    assert "plain numbers, where training had '%'" in run("predict d.model new.csv").err


def test_a_model_whose_column_names_have_spaces_reads_files(run):
    padded = X.rename(columns=lambda name: f" {name}")
    model = deltaprop.TabularRegressor(**QUICK_MODEL).fit(padded, PRICE.rename(" price"))
    model.save("m.model")
    padded.assign(**{" price": PRICE}).to_csv("h.csv", index=False)
    expected = model.predict(padded)
    assert_allclose(table(run("predict m.model h.csv").out).prediction, expected)
    assert_allclose(np.concatenate(list(model.predict_stream("h.csv"))), expected)
    scores = json.loads(run("evaluate m.model h.csv --json").out)
    assert scores["r2"] == pytest.approx(model.score(padded, PRICE))


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ([7], ["007"], ["7", "007"]),
        ([None], [8], [None, 8]),
        ([7], [0.5], [7, 0.5]),
        ([2**60 + 1], [8.0], [2**60 + 1, 8]),
        ([2**60 + 1], [0.5], [str(2**60 + 1), "0.5"]),
        (np.uint64([2**63 + 1]), [8], [2**63 + 1, 8]),
        (np.float32([0.5]), [0.1], [0.5, 0.1]),
        (pd.Categorical(["a"]), ["b"], ["a", "b"]),
    ],
)
def test_a_kept_column_loses_nothing_where_files_differ_in_type(run, trained, first, second, both):
    Path("new").mkdir()
    X[:1].assign(id=first).to_parquet("new/1.parquet")
    X[:1].assign(id=second).to_parquet("new/2.parquet")
    run("predict houses.model new --keep id -o out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["id"].to_pylist() == both
