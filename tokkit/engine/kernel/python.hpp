// From Python's objects to the kernel's values, and back.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "utf8.hpp"

namespace tokkit {

namespace nb = nanobind;

#ifdef Py_GIL_DISABLED
constexpr bool kHasGil = false;
#else
constexpr bool kHasGil = true;
#endif

inline nb::object checked(PyObject* result) {
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

using Items = std::span<PyObject* const>;

inline Items items_of(nb::handle tuple) {
    if (!PyTuple_Check(tuple.ptr())) throw nb::type_error("expected a tuple");
    return {PySequence_Fast_ITEMS(tuple.ptr()), size_t(PyTuple_GET_SIZE(tuple.ptr()))};
}

inline Text view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline nb::bytes bytes_of(Text text) { return nb::bytes(text.data(), text.size()); }

inline std::vector<u32> words_of(const nb::bytes& bytes) {
    std::vector<u32> words(bytes.size() / sizeof(u32));
    std::copy_n(bytes.c_str(), words.size() * sizeof(u32), reinterpret_cast<char*>(words.data()));
    return words;
}

inline PythonText text_of(nb::handle text, bool has_stray_bytes = false) {
    PyObject* str = text.ptr();
    if (!PyUnicode_Check(str)) throw nb::type_error("expected a str");
#if PY_VERSION_HEX < 0x030C0000
    if (PyUnicode_READY(str)) throw nb::python_error();
#endif
    return {PyUnicode_DATA(str), size_t(PyUnicode_GET_LENGTH(str)), int(PyUnicode_KIND(str)),
            bool(PyUnicode_IS_ASCII(str)), has_stray_bytes};
}

// The value of a small, plain int, or a number beyond any vocabulary.
inline size_t small_int(PyObject* object) {
    if (!PyLong_CheckExact(object)) return kNone;
    auto* number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX < 0x030C0000
    return Py_SIZE(number) == 1 ? number->ob_digit[0] : Py_SIZE(number) == 0 ? 0 : kNone;
#else
    return PyUnstable_Long_IsCompact(number) ? PyUnstable_Long_CompactValue(number) : kNone;
#endif
}

template <class T>
nb::object array_of(Buffer<T> values) {
    values.shrink_to_fit();
    auto* owned = new Buffer<T>(std::move(values));
    const nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<Buffer<T>*>(p); });
    return nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

}  // namespace tokkit
