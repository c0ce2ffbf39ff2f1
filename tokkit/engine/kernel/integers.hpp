// Lists of Python ints and of pairs of them, made quickly.
#pragma once

#include "python.hpp"

namespace tokkit {

// Making and freeing an object takes longer than finding its token. So each id, and each span near
// the start of a text, has one object that all lists share. It is made when it is first needed,
// which keeps the common ones together. The GIL guards them.
//
// Free-threaded Python shares none, because threads would contend for their reference counts.
class Integers {
  public:
    // `opening` and `closing` go around the ids.
    nb::object list(std::span<const u32> ids, Items opening = {}, Items closing = {}) {
        nb::object list = checked(PyList_New(opening.size() + ids.size() + closing.size()));
        PyObject** items = PySequence_Fast_ITEMS(list.ptr());
        for (PyObject* number : opening) *items++ = Py_NewRef(number);
        if constexpr (kHasGil) items = write_shared(ids, items);
        else
            for (const u32 id : ids) *items++ = unshared(id);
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
        if (kHasGil && size) share_spans(values.end()[-2], 2 * size);
        nb::object list = checked(PyList_New(size));
        // Making tuples sets off the garbage collector, which has nothing to find in any of this.
        PyObject_GC_UnTrack(list.ptr());
        PyObject** const items = PySequence_Fast_ITEMS(list.ptr());
        for (size_t first = 0; first < size; first += kBlock) {
            const size_t count = std::min(size - first, kBlock);
            const std::int32_t* const span = &values[first * 2];
            PyObject* found[kBlock];
            for (size_t i = 0; i < count; ++i) found[i] = shared_span(span[i * 2], span[i * 2 + 1]);
            for (size_t i = 0; i < count; ++i) __builtin_prefetch(found[i]);
            for (size_t i = 0; i < count; ++i)
                items[first + i] =
                    found[i] ? Py_NewRef(found[i]) : new_span(span[i * 2], span[i * 2 + 1]);
        }
        PyObject_GC_Track(list.ptr());
        return list;
    }

  private:
    static constexpr size_t kBlock = 64;
    // At most 131,072 spans are kept, in about 8 MB.
    static constexpr size_t kSmallPosition = 1 << 14, kShortSpan = 8;

    PyObject** write_shared(std::span<const u32> ids, PyObject** items) {
        for (size_t first = 0; first < ids.size(); first += kBlock) {
            // A rare id's object is far away, so ask for a block of them before touching any.
            const size_t count = std::min(ids.size() - first, kBlock);
            PyObject* found[kBlock];
            for (size_t i = 0; i < count; ++i)
                __builtin_prefetch(found[i] = number(ids[first + i]));
            for (size_t i = 0; i < count; ++i) *items++ = Py_NewRef(found[i]);
        }
        return items;
    }

    // A new reference.
    static PyObject* unshared(u32 value) {
        return checked(PyLong_FromUnsignedLong(value)).release().ptr();
    }

    PyObject* number(u32 value) {
        if (value < numbers_.size() && numbers_[value].is_valid()) [[likely]]
            return numbers_[value].ptr();
        return new_number(value);
    }

    [[gnu::noinline]] PyObject* new_number(u32 value) {
        if (value >= numbers_.size()) numbers_.resize(std::bit_ceil(value + 1));
        return (numbers_[value] = nb::steal(unshared(value))).ptr();
    }

    // A new reference.
    PyObject* position(u32 value) {
        return kHasGil && value < kSmallPosition ? Py_NewRef(number(value)) : unshared(value);
    }

    // Makes up to `most` more shared spans, of those that start at `last` or before. They are made
    // in the order in which a text reads them, so they also lie in memory in that order.
    void share_spans(size_t last, size_t most) {
        const size_t wanted = std::min(last + 1, kSmallPosition) * kShortSpan;
        for (; most && spans_.size() < wanted; --most) {
            const u32 index = spans_.size(), start = index / kShortSpan;
            nb::object pair = nb::steal(new_span(start, start + index % kShortSpan + 1));
            // Making a tuple can run a finalizer, during which another call may add spans.
            if (spans_.size() == index) spans_.push_back(std::move(pair));
        }
    }

    PyObject* shared_span(u32 start, u32 end) const {
        const size_t extra = end - start - 1, index = start * kShortSpan + extra;
        return extra < kShortSpan && index < spans_.size() ? spans_[index].ptr() : nullptr;
    }

    // A new reference.
    PyObject* new_span(u32 start, u32 end) {
        nb::object pair = checked(PyTuple_New(2));
        PyObject_GC_UnTrack(pair.ptr());
        PyTuple_SET_ITEM(pair.ptr(), 0, position(start));
        PyTuple_SET_ITEM(pair.ptr(), 1, position(end));
        return pair.release().ptr();
    }

    std::vector<nb::object> numbers_, spans_;
};

}  // namespace tokkit
