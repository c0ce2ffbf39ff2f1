"""Adapters that make a tokkit tokenizer the tokenizer of another library."""
