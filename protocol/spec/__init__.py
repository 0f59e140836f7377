"""The keys of a protocol, as strict models. The JSON Schema is generated from them."""
