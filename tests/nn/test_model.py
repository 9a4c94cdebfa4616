import torch

from tests.utils.audio import generate_white_noise, pad_waveforms
from tests.utils.factories import build_untrained_model
from voxrepro.nn.core.padded import pad_sequences


@torch.no_grad()
def test_loss_is_independent_of_padding(encoders):
    model = build_untrained_model(encoders / "whisper").model
    waveforms = [generate_white_noise(0.4), generate_white_noise(4, seed=1)]
    targets = [torch.tensor([1, 3, 9, 0]), torch.tensor([2, 3, 20, 21, 22, 23, 0])]
    expected = model(pad_waveforms(waveforms[0]), pad_sequences(targets[:1]), label_smoothing=0.1)
    actual = model(pad_waveforms(*waveforms), pad_sequences(targets), label_smoothing=0.1)
    torch.testing.assert_close(actual[:1], expected)
