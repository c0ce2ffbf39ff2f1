"""The built-in plugins. tokkit finds them through entry points, as it finds anyone's."""
