"""What the tests share: real tokenizer files, their reference tools and texts."""
