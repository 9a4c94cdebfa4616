"""The trained encoders. Each maps padded frames to padded frames whose size is its config's `output`."""

from functools import reduce
from operator import or_
from typing import Annotated

from pydantic import Field, GetPydanticSchema

from voxrepro.nn.encoders import bilstm, conformer, crdnn, dense
from voxrepro.nn.encoders.base import BaseEncoderConfig

# Importing an encoder's module above makes its config one of the choices.
_CHOICES = Annotated[reduce(or_, BaseEncoderConfig.__subclasses__()), Field(discriminator="kind")]  # type: ignore[valid-type]
EncoderConfig = Annotated[BaseEncoderConfig, GetPydanticSchema(lambda _, handler: handler(_CHOICES))]
