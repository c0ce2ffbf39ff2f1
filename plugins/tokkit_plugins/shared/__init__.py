"""What several of the built-in plugins know alike. This package is no plugin itself."""
