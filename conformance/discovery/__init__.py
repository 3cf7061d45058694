"""`conformance discover`: learning a contract from what a server does, without learning its defects."""
