"""Vision models: naming one, loading it, finding its layers and running it."""
