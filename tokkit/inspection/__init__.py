"""Looking at tokenizers: describing one, comparing two, and drawing tokens."""
