// Lists of Python ints and of pairs of them, made quickly.
#pragma once

#include "python.hpp"

namespace tokkit {

// Making and freeing an object takes longer than finding its token. So each id, and each span near
// the start of a text, has one object that all lists share. It is made when it is first needed,
// which keeps the common ones together. The GIL guards them.
class Integers {
  public:
    // `opening` and `closing` go around the ids.
    nb::object list(std::span<const u32> ids, Items opening = {}, Items closing = {}) {
        nb::object list = checked(PyList_New(opening.size() + ids.size() + closing.size()));
        PyObject** items = PySequence_Fast_ITEMS(list.ptr());
        for (PyObject* number : opening) *items++ = Py_NewRef(number);
        for (size_t first = 0; first < ids.size(); first += kBlock) {
            // A rare id's object is far away, so ask for a block of them before touching any.
            const size_t count = std::min(ids.size() - first, kBlock);
            PyObject* found[kBlock];
            for (size_t i = 0; i < count; ++i)
                __builtin_prefetch(found[i] = number(ids[first + i]));
            for (size_t i = 0; i < count; ++i) *items++ = Py_NewRef(found[i]);
        }
        for (PyObject* number : closing) *items++ = Py_NewRef(number);
        return list;
    }

    // For positions in a text, of which only the small ones come again.
    nb::object positions(std::span<const std::int32_t> values) {
        nb::object list = checked(PyList_New(values.size()));
        for (size_t i = 0; i < values.size(); ++i)
            PyList_SET_ITEM(list.ptr(), i, position(values[i]));
        return list;
    }

    // The same as a list of (start, end).
    nb::object spans(std::span<const std::int32_t> values) {
        const size_t size = values.size() / 2;
        nb::object list = checked(PyList_New(size));
        // Making tuples sets off the garbage collector, which has nothing to find in any of this.
        PyObject_GC_UnTrack(list.ptr());
        for (size_t i = 0; i < size; ++i) {
            if (const size_t ahead = (i + 2 * kLookAhead) * 2; ahead < values.size())
                if (const size_t row = size_t(values[ahead]) * kShortSpan; row < spans_.size())
                    __builtin_prefetch(&spans_[row]),
                        __builtin_prefetch(&spans_[row + kShortSpan - 1]);
            if (const size_t later = (i + kLookAhead) * 2; later < values.size())
                __builtin_prefetch(shared_span(values[later], values[later + 1]));
            const u32 start = values[i * 2], end = values[i * 2 + 1];
            PyObject* const shared = shared_span(start, end);
            PyList_SET_ITEM(list.ptr(), i, shared ? Py_NewRef(shared) : new_span(start, end));
        }
        PyObject_GC_Track(list.ptr());
        return list;
    }

  private:
    static constexpr size_t kBlock = 64, kLookAhead = 24;
    // At most 131,072 spans are kept, in about 8 MB.
    static constexpr size_t kSmallPosition = 1 << 14, kShortSpan = 8;

    PyObject* number(u32 value) {
        if (value < numbers_.size() && numbers_[value].is_valid()) [[likely]]
            return numbers_[value].ptr();
        return new_number(value);
    }

    [[gnu::noinline]] PyObject* new_number(u32 value) {
        if (value >= numbers_.size()) numbers_.resize(std::bit_ceil(value + 1));
        return (numbers_[value] = checked(PyLong_FromUnsignedLong(value))).ptr();
    }

    // A new reference.
    PyObject* position(u32 value) {
        if (value < kSmallPosition) return Py_NewRef(number(value));
        return checked(PyLong_FromUnsignedLong(value)).release().ptr();
    }

    // Beyond the table, if the span is not one to keep.
    static size_t index_of(u32 start, u32 end) {
        const u32 extra = end - start - 1;
        return extra < kShortSpan && start < kSmallPosition ? start * kShortSpan + extra : kNone;
    }

    PyObject* shared_span(u32 start, u32 end) const {
        const size_t index = index_of(start, end);
        return index < spans_.size() ? spans_[index].ptr() : nullptr;
    }

    // A new reference.
    PyObject* new_span(u32 start, u32 end) {
        nb::object pair = checked(PyTuple_New(2));
        PyObject_GC_UnTrack(pair.ptr());
        PyTuple_SET_ITEM(pair.ptr(), 0, position(start));
        PyTuple_SET_ITEM(pair.ptr(), 1, position(end));
        if (const size_t index = index_of(start, end); index != kNone) {
            if (index >= spans_.size()) spans_.resize(std::bit_ceil(index + kShortSpan));
            spans_[index] = pair;
        }
        return pair.release().ptr();
    }

    std::vector<nb::object> numbers_, spans_;
};

}  // namespace tokkit
