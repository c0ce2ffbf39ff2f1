"""Code that several built-in plugins share. This package is not a plugin itself."""
