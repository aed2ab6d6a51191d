"""Values as they arrive, into the declared types: each is stored exactly or rejected with a reason."""
