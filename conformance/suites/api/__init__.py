"""The promises of an API, tried on the resources that a target file declares."""
