import pytest
import torch

from tests.nn.comparison import assert_tensors_close
from tests.nn.speechbrain_reference import RNN, build_speechbrain_crdnn
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.encoders.crdnn import CRDNNConfig
from voxrepro.nn.frontends.speechbrain import convert_encoder_state


@pytest.mark.parametrize("frame_count", [57, 58])
def test_ligru_crdnn_matches_speechbrain(frame_count):
    reference = build_speechbrain_crdnn(RNN.LiGRU, time_pool=2)
    features = torch.randn(frame_count, 40)
    crdnn = CRDNNConfig(kind="crdnn", channels=(4, 6), layers=2, hidden=12, output=10).build_module(40).eval()
    crdnn.load_state_dict(convert_encoder_state(torch.nn.ModuleList([reference]).state_dict()))
    assert_tensors_close(crdnn(pad_sequences([features])).data, reference(features[None]))
