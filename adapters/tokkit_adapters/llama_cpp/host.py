"""The releases of llama-cpp-python that the adapter works with."""

import re

_OLDEST, _TOO_NEW = (0, 3, 38), (0, 4)
_RANGE = f">={'.'.join(map(str, _OLDEST))},<{'.'.join(map(str, _TOO_NEW))}"


def how_to_install(extras: str = "") -> str:
    return f"Install it with: pip install 'llama-cpp-python{extras}{_RANGE}'"


def require_host() -> None:
    """Raise an ImportError that says what to install, unless a supported release is there."""
    try:
        import llama_cpp
    except ModuleNotFoundError as error:
        if error.name != "llama_cpp":
            raise
        raise ModuleNotFoundError(
            f"This adapter needs llama-cpp-python, tokkit's `llama` extra. {how_to_install()}",
            name=error.name,
        ) from None
    version = getattr(llama_cpp, "__version__", "of an unknown version")
    if not _OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) < _TOO_NEW:
        raise ImportError(
            f"llama-cpp-python {version} is installed, and this adapter needs {_RANGE}. "
            f"{how_to_install()}"
        )
