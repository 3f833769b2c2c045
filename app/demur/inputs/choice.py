"""Choose the encoder for a model. Pillow and tokenizers are loaded only where they are needed."""

from demur.inputs.encoder import Encoder
from demur.inputs.table_encoder import TableEncoder
from demur.inputs.tensor_encoder import TensorEncoder
from demur.schema.manifest import InputSchema


def encoder_for(schema: InputSchema, tokenizer: bytes = b"") -> Encoder:
    if schema.kind == "image":
        from demur.inputs.image_encoder import ImageEncoder

        return ImageEncoder(schema)
    if schema.kind == "text":
        from demur.inputs.text_encoder import TextEncoder

        return TextEncoder(schema, tokenizer)
    return TableEncoder(schema) if schema.kind == "table" else TensorEncoder(schema)
