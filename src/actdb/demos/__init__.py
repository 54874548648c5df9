"""`actdb demo`: a first index, of generated pictures and of GPT-2."""
