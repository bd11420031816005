"""Protobuf's wire format, for bytes that its runtime has no class for or would be slow to write."""


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field(number: int, content: bytes) -> bytes:
    """A field that holds bytes, a message or a packed list."""
    return varint(number << 3 | 2) + varint(len(content)) + content
