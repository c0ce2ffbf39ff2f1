// The calls that encode: they lend each thread its memory, and release the GIL for long work.
#pragma once

#include <chrono>

#include "batch.hpp"
#include "readers.hpp"

namespace tokkit {

// A Pipeline as Python calls it. The GIL guards this class's own state, and a fork holds the GIL.
class Encoder {
  public:
    Encoder(std::shared_ptr<Pipeline> pipeline, bool raw_bytes, nb::object raw_text_type,
            nb::object is_seam)
        : pipeline_(std::move(pipeline)),
          raw_bytes_(raw_bytes),
          raw_text_type_(std::move(raw_text_type)),
          is_seam_(std::move(is_seam)) {}

    Encoder(const Encoder&) = delete;

    nb::object encode(nb::handle str, bool parse_special, const nb::tuple& frame) {
        const PythonText text = read(str);
        if (text.size <= Batch::kTaskSize) {
            const Lease lease(*this);
            return list_of(encode_short(text, parse_special, *lease.worker), frame);
        }
        Ids ids;
        ids.room(text.size / 3);
        run({&text, 1}, parse_special, 1, [&](auto part, bool) { ids.append(part); });
        return list_of(ids, frame);
    }

    std::pair<size_t, std::optional<u32>> count(nb::handle str, bool parse_special) {
        const PythonText text = read(str);
        std::pair<size_t, std::optional<u32>> total;
        const auto add = [&](std::span<const u32> part, bool) {
            if (!total.first && !part.empty()) total.second = part[0];
            total.first += part.size();
        };
        if (text.size > Batch::kTaskSize) run({&text, 1}, parse_special, 1, add);
        else add(encode_short(text, parse_special, *Lease(*this).worker).from(0), true);
        return total;
    }

    using Frame = std::tuple<std::vector<u32>, std::vector<u32>, bool>;
    nb::tuple encode_batch(nb::handle sequence, bool parse_special, Frame frame, size_t threads) {
        // A tuple of our own keeps the strings alive while other threads run.
        const nb::tuple strs(sequence);
        std::vector<PythonText> texts;
        size_t characters = 0;
        for (const nb::handle str : strs) characters += texts.emplace_back(read(str)).size;
        FlatIds flat;
        std::tie(flat.opening, flat.closing, flat.once) = std::move(frame);
        flat.ids.room(std::min<size_t>(characters / 2, 1 << 28));
        flat.bounds.push_back(0);
        run(texts, parse_special, threads, [&](auto part, bool ends) { flat.append(part, ends); });
        return nb::make_tuple(array_of(std::move(flat.ids)), array_of(std::move(flat.bounds)));
    }

    nb::object encode_word(nb::handle word) {
        const Lease lease(*this);
        Pipeline::Worker& worker = *lease.worker;
        worker.input.clear();
        worker.ids.clear();
        append_piece(text_of(word, true), raw_bytes_, worker.input);
        // A word may end inside a character, and the model reads whole ones.
        std::memset(worker.input.end(), 0, 4);
        pipeline_->encode_word(worker, worker.ids);
        return list_of(worker.ids);
    }

  private:
    using Workers = std::vector<std::unique_ptr<Pipeline::Worker>>;

    // Releasing the GIL costs about as much as encoding this many characters.
    static constexpr size_t kLongWork = 2048;
    // A worker that has seen more bytes at once gives its memory back.
    static constexpr size_t kLargeScratch = 256 << 10;

    struct Lease {
        explicit Lease(Encoder& encoder) : pipeline(*encoder.pipeline_), idle(encoder.idle_) {
            if (idle.empty()) idle.push_back(pipeline.new_worker());
            worker = std::move(idle.back());
            idle.pop_back();
        }
        Lease(Lease&&) = default;
        ~Lease() {
            // After an error, a worker may hold half a text.
            if (worker && worker->longest_input <= kLargeScratch && !std::uncaught_exceptions())
                idle.push_back(std::move(worker));
            pipeline.rest(idle);
        }
        Pipeline& pipeline;
        Workers& idle;
        std::unique_ptr<Pipeline::Worker> worker;
    };

    PythonText read(nb::handle str) const { return text_of(str, str.type().is(raw_text_type_)); }

    const Ids& encode_short(PythonText text, bool parse_special, Pipeline::Worker& worker) {
        std::optional<nb::gil_scoped_release> unlocked;
        if (text.size >= kLongWork) unlocked.emplace();
        worker.ids.clear();
        pipeline_->encode(text, false, parse_special, worker, worker.ids);
        return worker.ids;
    }

    void run(std::span<const PythonText> texts, bool parse_special, size_t threads,
             Batch::Sink sink) {
        const Seams seams(
            [&](u32 left, u32 right) { return nb::cast<bool>(is_seam_(left, right)); });
        Batch batch(*pipeline_, texts, seams, parse_special, std::move(sink));
        std::vector<Lease> leases;
        std::vector<Pipeline::Worker*> workers;
        while (workers.size() < std::clamp<size_t>(threads, 1, batch.useful_threads()))
            workers.push_back(leases.emplace_back(*this).worker.get());

        using Clock = std::chrono::steady_clock;
        auto polled = Clock::now();
        const nb::gil_scoped_release unlocked;
        batch.run(workers, [&] {
            if (Clock::now() - polled < std::chrono::milliseconds(100)) return;
            const nb::gil_scoped_acquire locked;
            if (PyErr_CheckSignals()) throw nb::python_error();
            polled = Clock::now();
        });
    }

    // The ids inside a tokkit.spec.framing.Frame.
    nb::object list_of(const Ids& ids, const nb::tuple& frame) {
        require(frame.size() == 3, "a frame lacks parts");
        auto opening = items_of(frame[0]);
        const auto closing = items_of(frame[1]);
        const bool once = frame[2].ptr() == Py_True;
        if (once && !opening.empty() && ids.size() && small_int(opening[0]) == ids[0]) opening = {};
        return list_of(ids, opening, closing);
    }

    nb::object list_of(const Ids& ids, Items opening = {}, Items closing = {}) {
        nb::object list = checked(PyList_New(opening.size() + ids.size() + closing.size()));
        PyObject** items = PySequence_Fast_ITEMS(list.ptr());
        for (PyObject* number : opening) *items++ = Py_NewRef(number);
        for (const u32 id : ids) {
            if (id >= ints_.size()) [[unlikely]]
                make_ints(id);
            *items++ = Py_NewRef(ints_[id].ptr());
        }
        for (PyObject* number : closing) *items++ = Py_NewRef(number);
        return list;
    }

    // Each id has one int object.
    [[gnu::noinline]] void make_ints(u32 last) {
        while (ints_.size() <= last) ints_.push_back(checked(PyLong_FromSize_t(ints_.size())));
    }

    std::shared_ptr<Pipeline> pipeline_;
    bool raw_bytes_;
    nb::object raw_text_type_, is_seam_;
    Workers idle_;
    std::vector<nb::object> ints_;
};

}  // namespace tokkit
