"""The adjoint transform. It takes IR and gives IR; `adjoint` is the way in."""
