import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from helpers import make_table, make_vectors
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import ModelInput
from probgan_tf.data.loading import read_dataset
from probgan_tf.data.readers.synthetic import make_synthetic_dataset
from probgan_tf.data.tables.reading import TableOptions
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import ProbGANError
from probgan_tf.inference.table_export import GRAPH_NUMPY
from probgan_tf.storage.array_groups import ArrayGroup, select_group


def fit_dataset(data, column_types="auto"):
    return read_dataset(data, table_options=TableOptions(column_types))


def get_types(data, column_types="auto"):
    return {column.name: column.type for column in fit_dataset(data, column_types).table.columns}


def decode_training_rows(dataset):
    """Decodes the dequantised inputs, with the transform as a checkpoint would restore it."""
    arrays = select_group(dataset.table.get_arrays(), ArrayGroup.TRANSFORM)
    table, indices = TableTransform.from_arrays(arrays), np.arange(len(dataset.examples))
    return table.format_examples(table.inverse_transform(dataset.get_normalized_examples(indices)))


def test_each_column_gets_its_type():
    assert get_types(make_table()) == {
        "customer_id": "identifier",
        "age": "integer",
        "height": "continuous",
        "wealth": "skewed",
        "gain": "spiked",
        "city": "category",
        "zip": "derived",
        "member": "boolean",
        "joined": "date",
        "rating": "category",
        "note": "text",
        "income": "category",
    }


def test_setting_overrides_the_detected_types():
    types = get_types(make_table(), "age=category, zip=category,city=text")
    assert (types["age"], types["zip"], types["city"]) == ("category", "category", "text")


def test_round_trip_restores_modelled_columns_and_replaces_the_others():
    frame = make_table()
    decoded, omitted = decode_training_rows(fit_dataset(frame)), ["customer_id", "note"]
    pd.testing.assert_series_equal(decoded.dtypes, frame.dtypes)
    pd.testing.assert_frame_equal(decoded.drop(columns=omitted), frame.drop(columns=omitted))
    assert decoded["customer_id"].is_unique and decoded["note"].isna().all()
    assert not decoded["customer_id"].isin(frame["customer_id"]).any()


def test_checkpoint_holds_no_identifier_or_free_text():
    frame = make_table().assign(email=[f"user{index}@example.com" for index in range(400)])
    stored = b"".join(array.tobytes() for array in fit_dataset(frame).table.get_arrays().values())
    assert b"Oslo" in stored and b"remark" not in stored and b"example.com" not in stored


@pytest.mark.parametrize(
    "series",
    [
        pd.Series([1.5, None, 2.25], dtype="float32"),
        pd.Series([1, None, 300], dtype="UInt16"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([True, None, False], dtype=object),
        pd.Series([2**60, 2**60 + 1, 5]),
        pd.Series(["a", None, " b"], dtype="string"),
        pd.Series(pd.Categorical(["low", "high", None], ["low", "mid", "high"], ordered=True)),
        pd.Series([datetime.date(2020, 1, 1), None, datetime.date(1950, 6, 2)]),
        pd.Series(pd.to_datetime(["2020-01-01", None, "2020-07-01"]).tz_localize("Europe/Oslo")),
        pd.Series(pd.to_timedelta([1, None, 90], "min")),
        pd.Series([datetime.time(1, 2, 3), None, datetime.time(23, 0)]),
        pd.Series([np.nan] * 3),
    ],
    ids=lambda series: str(series.dtype),
)
def test_round_trip_keeps_the_dtype(series):
    frame = pd.concat([series] * 4, ignore_index=True).to_frame("x")
    pd.testing.assert_frame_equal(decode_training_rows(fit_dataset(frame)), frame)


def test_decimals_are_read_as_numbers():
    frame = pd.DataFrame({"x": [decimal.Decimal(index) / 4 for index in range(9)]})
    assert decode_training_rows(fit_dataset(frame))["x"].tolist() == [i / 4 for i in range(9)]


@given(
    st.lists(st.integers(-(10**6), 10**6) | st.integers(0, 3), min_size=1, max_size=60),
    st.sampled_from([1, 10, 1000]),
    st.sampled_from(["auto", "x=continuous", "x=skewed", "x=category"]),
)
def test_any_score_decodes_within_the_range_and_precision(integers, scale, column_types):
    values = np.array(integers) / scale
    table = fit_dataset(pd.DataFrame({"x": values}), column_types).table
    outputs = table.transform(np.resize(values, (50, 1)))
    outputs[:, -1] = np.linspace(-9, 9, 50)
    decoded = table.inverse_transform(outputs)
    assert values.min() <= decoded.min() and decoded.max() <= values.max()
    np.testing.assert_array_equal(np.round(decoded * scale) / scale, decoded)


def test_many_categories_need_few_inputs():
    frame = pd.DataFrame({"item": [f"item {index % 10_000}" for index in range(30_000)]})
    dataset = fit_dataset(frame)
    assert dataset.example_shape[0] < 100
    pd.testing.assert_frame_equal(decode_training_rows(dataset), frame)


def test_functions_of_a_number_are_derived_but_chance_agreement_is_not():
    random = np.random.default_rng(0)
    celsius = random.normal(20, 5, 300)
    frame = pd.DataFrame(
        {
            "celsius": celsius,
            "fahrenheit": celsius * 1.8 + 32,
            "band": np.array(["mild", "cold", "hot"])[np.digitize(celsius, [15, 25])],
            "rare": np.arange(300) == 7,
            "noise": random.normal(size=300),
        }
    )
    derived = [name for name, value in get_types(frame).items() if value == "derived"]
    assert derived == ["fahrenheit", "band"]


def test_only_arrays_of_continuous_columns_stay_vectors():
    vectors = make_vectors(2000)
    for examples in (vectors, vectors * [1, 1, 0], make_synthetic_dataset(3).examples[:5000]):
        assert fit_dataset(examples).kind is DataKind.VECTORS
    for cell in (np.nan, 1e6):
        assert fit_dataset(np.vstack([vectors, [cell, 0, 0]])).kind is DataKind.TABLE
    for examples in (vectors.round(1), vectors.clip(0), vectors > 0, np.exp(2 * vectors)):
        assert fit_dataset(examples).kind is DataKind.TABLE
    assert fit_dataset(vectors.round(), "none").kind is DataKind.VECTORS


def test_vectors_keep_their_range_and_needed_precision():
    for offset, dtype in ((0, np.float32), (1.7e9, np.float64)):
        vectors = make_vectors() + offset
        decoded = fit_dataset(vectors).transform.inverse_transform(np.full((1, 3), 99.0))
        assert decoded.dtype == dtype
        np.testing.assert_array_equal(decoded[0], vectors.max(0).astype(dtype))


@pytest.mark.parametrize(
    ("frame", "column_types", "message"),
    [
        (pd.DataFrame({"x": [1, np.inf]}), "auto", "'x' is infinite in row 1"),
        (pd.DataFrame({"x": [[1], [2]]}), "auto", "collections"),
        (pd.DataFrame({"x": []}), "auto", "0 rows"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "auto", "Several columns"),
        (pd.DataFrame({"x": ["a", "b"]}), "auto", "nothing to model"),
        (pd.DataFrame({"x": ["a", "a"]}), "x=skewed", "do not fit this type"),
        (pd.DataFrame({"x": ["a", "a"]}), "y=text", "Unknown column"),
        (pd.DataFrame({"x": ["a", "a"]}), "x=words", "Unknown type"),
        (pd.DataFrame({"x": ["a", "a"]}), "none", "cannot be read as vectors"),
        (pd.DataFrame(np.zeros((2, 2001))), "auto", "limit is 2,000"),
    ],
)
def test_invalid_table_raises_an_error_with_the_cause(frame, column_types, message):
    with pytest.raises(ProbGANError, match=message):
        fit_dataset(frame, column_types)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("contact", [f"a{i % 7}@example.com" for i in range(300)], "identifier"),
        ("accountNumber", [10**7 + i % 90 * 13 for i in range(300)], "identifier"),
        ("customer_name", [f"Name {i % 30}" for i in range(300)], "identifier"),
        ("Unnamed: 0", list(range(300)), "identifier"),
        ("comment", [""] * 292 + [f"it broke on day {i}" for i in range(8)], "text"),
        ("comment", [f"这个产品的质量非常好我很满意{i % 100}" for i in range(300)], "text"),
        ("answer", ["I fully agree with this statement", "no"] * 150, "category"),
        ("country", ["US"] * 185 + ["DE"] * 100 + [f"C{i}" for i in range(15)], "category"),
        ("email", [0, 1] * 150, "boolean"),
        ("day", list(range(300)), "integer"),
        ("day", pd.date_range("2020", periods=300).strftime("%Y-%m-%d"), "date"),
        ("charge", [" ", *(f"{i / 4}" for i in range(299))], "skewed"),
    ],
)
def test_identifiers_and_text_are_told_from_other_columns(name, cells, expected):
    frame = pd.DataFrame({name: cells, "x": make_vectors(300)[:, 0]})
    assert get_types(frame)[name] == expected


def test_dates_as_text_are_sampled_as_text():
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=50).strftime("%Y-%m-%d")})
    pd.testing.assert_frame_equal(decode_training_rows(fit_dataset(frame)), frame)


def test_named_index_sparse_dtype_and_fixed_offset_are_read():
    times = pd.date_range("2020", periods=20, tz=tz.tzoffset(None, 3600))
    frame = pd.DataFrame({"x": pd.arrays.SparseArray([True, False] * 10)}, times.rename("time"))
    decoded = decode_training_rows(fit_dataset(frame))
    assert decoded.to_dict("list") == {"time": times.tolist(), "x": [True, False] * 10}


def test_rounding_to_float32_does_not_change_the_encoding():
    vectors = np.column_stack([np.arange(400) % 4 / 10, make_vectors(400)[:, 0].clip(0.1)])
    table, rounded = fit_dataset(vectors).table, vectors.astype(np.float32)
    np.testing.assert_allclose(
        table.transform(rounded.astype(float)), table.transform(vectors), atol=1e-4
    )
    assert set(fit_dataset(rounded).examples[:, 0]) == {0, 0.1, 0.2, 0.3}


def test_vectors_from_a_frame_are_matched_by_name():
    frame = pd.DataFrame(make_vectors(), columns=["a", "b", "c"])
    model_input = ModelInput(DataKind.VECTORS, (3,), column_names=read_dataset(frame).column_names)
    reordered = read_dataset(frame[["c", "a", "b"]], model_input=model_input)
    np.testing.assert_array_equal(reordered.examples, frame)


def test_range_limit_keeps_linear_relations():
    a, b, c = make_vectors().T
    transform = fit_dataset(np.column_stack([a, b, a + b, c])).transform
    assert transform.is_dependent.tolist() == [True, True, True, False]
    outputs = transform.transform(np.array([[9.0, 1, 10, 0.5]]))
    for xp in (np, GRAPH_NUMPY):
        (row,) = np.asarray(transform.inverse_transform(xp.asarray(outputs), xp))
        np.testing.assert_allclose(row[[0, 2, 3]], [a.max(), row[0] + row[1], 0.5], atol=1e-5)
