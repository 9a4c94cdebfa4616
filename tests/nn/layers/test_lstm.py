import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from tests.nn.comparison import compute_outputs_and_gradients
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.layers import lstm, recurrent_products
from voxrepro.nn.layers.lstm import BiLSTM, run_lstm


@torch.no_grad()
def test_bilstm_matches_torch_on_packed_sequences():
    layer = BiLSTM(5, 7)
    reference = torch.nn.LSTM(5, 7, batch_first=True, bidirectional=True)
    backward_state = {f"{name}_reverse": weight for name, weight in layer.backward_lstm.state_dict().items()}
    reference.load_state_dict(layer.forward_lstm.state_dict() | backward_state)
    sequences = [torch.randn(length, 5) for length in (9, 4, 1)]
    expected = unpack_sequence(reference(pack_sequence(sequences))[0])
    inputs, lengths = pad_sequences(sequences)
    torch.testing.assert_close(Padded(layer(inputs, lengths), lengths).unpad_sequences(), expected)


@pytest.mark.parametrize(("is_mixed_precision", "tolerance"), [(False, 1e-5), (True, 0.05)])
@pytest.mark.parametrize(("batch_size", "hidden_size"), [(3, 7), (5, 8)], ids=["whole_weight", "column_blocks"])
def test_stepwise_lstm_matches_torch(monkeypatch, is_mixed_precision, tolerance, batch_size, hidden_size):
    torch.manual_seed(0)
    layer = torch.nn.LSTM(5, hidden_size, batch_first=True)
    inputs = torch.randn(batch_size, 33, 5, requires_grad=True)
    monkeypatch.setattr(recurrent_products, "_BLOCK_COLUMN_COUNT", 4)
    monkeypatch.setattr(lstm, "_MIN_STEPWISE_HIDDEN_SIZE", 1)
    with torch.autocast("cpu", enabled=is_mixed_precision):
        outputs = run_lstm(layer, inputs)
    actual = compute_outputs_and_gradients([outputs.float()], inputs, layer)
    expected = compute_outputs_and_gradients([layer(inputs)[0]], inputs, layer)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_lstm_runs_in_16_bits_on_any_cpu(dtype):
    torch.manual_seed(0)
    layer = torch.nn.LSTM(5, 7, batch_first=True)
    inputs = torch.randn(3, 11, 5)
    with torch.autocast("cpu", dtype):
        outputs = run_lstm(layer, inputs)
    torch.testing.assert_close(outputs.float(), layer(inputs)[0], atol=0.05, rtol=0)
