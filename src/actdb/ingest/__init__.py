"""Inputs to Arrow tables, published to an index. The only package that loads models."""
