// Lists of Python ints, made quickly.
#pragma once

#include "python.hpp"

namespace tokkit {

// Each number has one int object, which is made when it is first needed. So the common ones lie
// together. The GIL guards them.
class Integers {
  public:
    // `opening` and `closing` go around the values.
    nb::object list(std::span<const u32> values, Items opening = {}, Items closing = {}) {
        nb::object list = checked(PyList_New(opening.size() + values.size() + closing.size()));
        PyObject** items = PySequence_Fast_ITEMS(list.ptr());
        for (PyObject* number : opening) *items++ = Py_NewRef(number);
        while (!values.empty()) {
            // A rare number's object is far away, so ask for a block of them before touching any.
            const size_t count = std::min(values.size(), kBlock);
            PyObject* found[kBlock];
            for (size_t i = 0; i < count; ++i) __builtin_prefetch(found[i] = object(values[i]));
            for (size_t i = 0; i < count; ++i) *items++ = Py_NewRef(found[i]);
            values = values.subspan(count);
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

    // The same as a list of pairs.
    nb::object pairs(std::span<const std::int32_t> values) {
        nb::object list = checked(PyList_New(values.size() / 2));
        // Making tuples sets off the garbage collector, which has nothing to find in any of this.
        PyObject_GC_UnTrack(list.ptr());
        for (size_t i = 0; i < values.size() / 2; ++i) {
            PyObject* pair = checked(PyTuple_New(2)).release().ptr();
            PyList_SET_ITEM(list.ptr(), i, pair);
            PyObject_GC_UnTrack(pair);
            PyTuple_SET_ITEM(pair, 0, position(values[i * 2]));
            PyTuple_SET_ITEM(pair, 1, position(values[i * 2 + 1]));
        }
        PyObject_GC_Track(list.ptr());
        return list;
    }

  private:
    static constexpr size_t kBlock = 64, kSmallPosition = 1 << 15;

    PyObject* position(u32 value) {
        if (value < kSmallPosition) return Py_NewRef(object(value));
        return checked(PyLong_FromUnsignedLong(value)).release().ptr();
    }

    PyObject* object(u32 value) {
        if (value < objects_.size() && objects_[value].is_valid()) [[likely]]
            return objects_[value].ptr();
        return new_object(value);
    }

    [[gnu::noinline]] PyObject* new_object(u32 value) {
        if (value >= objects_.size()) objects_.resize(std::bit_ceil(value + 1));
        return (objects_[value] = checked(PyLong_FromUnsignedLong(value))).ptr();
    }

    std::vector<nb::object> objects_;
};

}  // namespace tokkit
