"""Features from a frozen, pretrained vision transformer. Only `network` imports torch."""

# "auto" is int8 where that is fast. Files store these values.
PRECISIONS = ("auto", "float32")
