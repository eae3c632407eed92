"""The number formats that inference can run in."""

import torch

# The type of the activations between layers. "int8" quantises only the operands of matrix products.
ACTIVATION_DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "int8": torch.bfloat16,
}
