"""The typed intermediate representation: nodes, operations, a builder, a printer and a verifier."""
