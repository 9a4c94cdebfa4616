"""LoRA: training low-rank updates of the pretrained linear layers, and merging them into plain weights."""

from pydantic import PositiveInt
from torch import nn

from voxrepro.config.base import Config
from voxrepro.nn.core.trainable_model import TrainableModel


class LoRAConfig(Config):
    """The settings of `train.lora`."""

    rank: PositiveInt = 32
    alpha: PositiveInt = 64  # an update is scaled by alpha / rank


def add_adapters(model: TrainableModel, config: LoRAConfig) -> None:
    """Give each trainable pretrained linear layer an adapter, and freeze every other weight."""
    import peft  # slow to import

    weights = {parameter for parameter in model.get_pretrained_parameters() if parameter.requires_grad}
    names = [
        name for name, module in model.named_modules() if isinstance(module, nn.Linear) and module.weight in weights
    ]
    peft.inject_adapter_in_model(peft.LoraConfig(r=config.rank, lora_alpha=config.alpha, target_modules=names), model)


def merge_adapters(model: TrainableModel) -> None:
    """Replace each adapted layer with a plain one that computes the same."""
    from peft.tuners.lora import LoraLayer

    for name, module in list(model.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
