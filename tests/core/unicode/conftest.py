import pytest

from tokkit import unicode


@pytest.fixture(scope="session")
def characters():
    """Every character, but only the ends of long ranges: ideographs, private use, unassigned."""
    long = [
        (first + 32, last - 32)
        for name in ("Lo", "Co", "Cn")
        for first, last in unicode.ranges(name, "17.0")
        if last - first > 1000
    ]
    kept = unicode.complement(unicode.union(long, [(0xD800, 0xDFFF)]))
    return "".join(chr(code) for first, last in kept for code in range(first, last + 1))
