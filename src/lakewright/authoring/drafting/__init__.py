"""The steps of `infer`: find how the files are written, try types on their values, and write the draft."""
