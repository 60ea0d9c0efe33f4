"""Recurrent layers, packed sequences, attention and transformers, against PyTorch's."""

import pytest
from nn.twins import assert_matches, assert_same_error, exercise, noise

import rushlight
from rushlight import nn

PACKED = "utils.rnn.pack_padded_sequence(x(4, 3, 2), [2, 4, 1], enforce_sorted=False)"
CROSS = "x(3, 2, 4), x(5, 2, 4), x(5, 2, 4)"
CAUSAL = "Transformer.generate_square_subsequent_mask(3)"

CASES = [
    ("RNN(2, 3)", "m(x(4, 3, 2))"),
    ("RNN(2, 3, 2, 'relu', bias=False)", "m(x(4, 2), x(2, 3))"),
    ("GRU(2, 3, 2, batch_first=True, bidirectional=True)", "m(x(3, 4, 2), x(4, 3, 3))"),
    ("GRU(2, 3, 2, dropout=1.0)", "m(x(4, 3, 2)), m.eval()(x(4, 3, 2))"),
    ("GRU(2, 3, bidirectional=True)", f"m({PACKED})"),
    ("LSTM(2, 3)", "m(x(4, 3, 2))"),
    ("LSTM(2, 3, 2, proj_size=2, bidirectional=True)", f"m({PACKED}, (x(4, 3, 2), x(4, 3, 3)))"),
    ("utils.weight_norm(LSTM(2, 3), 'weight_hh_l0')", "m(x(4, 2))"),
    ("RNNCell(2, 3, False, 'relu')", "m(x(3, 2), x(3, 3))"),
    ("GRUCell(2, 3)", "m(x(2))"),
    ("LSTMCell(2, 3)", "m(x(3, 2), m(x(3, 2)))"),
    ("Identity()", f"utils.rnn.pad_packed_sequence({PACKED}, True, -1.0, total_length=6)"),
    ("Identity()", "utils.rnn.pack_padded_sequence(x(3, 4, 2), t([3, 3, 1]), batch_first=True)"),
    ("Identity()", "utils.rnn.pack_sequence([x(3, 2), x(1, 2)])"),
    ("Identity()", f"utils.rnn.unpack_sequence({PACKED})"),
    ("Identity()", "utils.rnn.pad_sequence([x(1, 2), x(3, 2)], True, 7.0, 'left')"),
    ("MultiheadAttention(4, 2)", "m(*[x(3, 2, 4)] * 3)"),
    ("MultiheadAttention(4, 2)", f"m({CROSS}, flags(2, 5), False, flags(2, 5)[:1].expand(3, 5))"),
    ("MultiheadAttention(4, 2, bias=False)", f"m({CROSS}, None, True, x(4, 3, 5), False)"),
    ("MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True)", f"m({CROSS}, flags(2, 5))"),
    ("MultiheadAttention(4, 2, kdim=3, vdim=5)", "m(x(3, 4), x(5, 3), x(5, 5), flags(5))"),
    ("MultiheadAttention(4, 2, 1.0)", f"m({CROSS}), m.eval()({CROSS})"),
    (
        "MultiheadAttention(4, 2, batch_first=True)",
        f"m(*[x(2, 3, 4)] * 3, need_weights=False, attn_mask={CAUSAL}, is_causal=True)",
    ),
    ("TransformerEncoderLayer(4, 2, 6, 0.0, 'gelu', norm_first=True)", f"m(x(3, 2, 4), {CAUSAL})"),
    ("TransformerDecoderLayer(4, 2, 6, 0.0, GELU(), bias=False)", "m(x(3, 2, 4), x(5, 2, 4))"),
    (
        "Transformer(4, 2, 2, 2, 6, 0.0, batch_first=True)",
        f"m(x(2, 5, 4), x(2, 3, 4), None, {CAUSAL}, None, flags(2, 5), None, flags(2, 5))",
    ),
]

ERRORS = [
    "GRU(2, 0)",
    "GRU(2, 3.0)",
    "GRU(2, 3, dropout=2)",
    "GRU(2, 3, proj_size=1)",
    "LSTM(2, 3, proj_size=3)",
    "RNN(2, 3, nonlinearity='elu')",
    "LSTM(2, 3)(x(1, 1, 1, 2))",
    "LSTM(2, 3)(x(1, 1, 4))",
    "LSTM(2, 3)(x(0, 1, 2))",
    "LSTM(2, 3)(x(1, 1, 2).double())",
    "GRU(2, 3)(x(1, 2, 2), x(1, 1, 3))",
    "GRUCell(2, 3)(x(2, 2), x(1, 3))",
    "GRUCell(2, 3)(x(1, 1, 2))",
    "utils.rnn.pack_padded_sequence(x(2, 2), [1, 2])",
    "utils.rnn.pack_padded_sequence(x(2, 2), [2, 0])",
    "utils.rnn.pad_packed_sequence(utils.rnn.pack_sequence([x(3)]), total_length=2)",
    "utils.rnn.pad_sequence([])",
    "MultiheadAttention(5, 2)",
    "MultiheadAttention(2, 2)(*[x(3, 2, 4)] * 3)",
    "MultiheadAttention(4, 2)(x(3, 2, 4), x(5, 1, 4), x(5, 1, 4))",
    f"MultiheadAttention(4, 2)({CROSS}, is_causal=True)",
    f"MultiheadAttention(4, 2)({CROSS}, attn_mask=x(1, 5))",
    f"MultiheadAttention(4, 2)({CROSS}, attn_mask=x(3, 5).long())",
    f"MultiheadAttention(4, 2)({CROSS}, key_padding_mask=x(5, 2))",
    "TransformerEncoderLayer(4, 2, activation='elu')",
]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:LSTM with projections")
@pytest.mark.parametrize(("layer", "call"), CASES, ids=[layer for layer, _ in CASES])
def test_layer(layer, call):
    assert_matches(lambda lib: exercise(lib, layer, call))


@pytest.mark.parametrize("source", ERRORS)
def test_error_type(source):
    assert_same_error(source)


def test_lengths_beyond_the_input_are_refused():
    with pytest.raises(RuntimeError, match="from 1 to 2"):
        nn.utils.rnn.pack_padded_sequence(noise(rushlight, 2, 2), [3, 2])
