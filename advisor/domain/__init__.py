"""The product's words as types. Only `history` imports NumPy, so that quick commands stay quick."""
