"""The contract, tried on the operations of an OpenAPI document."""
