// The module `_tokkit_kernel`: everything that touches Python objects.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "batch.hpp"
#include "bpe.hpp"
#include "charsmap.hpp"
#include "decoder.hpp"
#include "unigram.hpp"
#include "wordpiece.hpp"

namespace nb = nanobind;
using namespace tokkit;

namespace {

// tokkit.engine.KERNEL_INTERFACE
constexpr int kInterface = 1;

nb::object checked(PyObject* result) {
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

Text view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<u32> words_of(const nb::bytes& bytes) {
    std::vector<u32> words(bytes.size() / sizeof(u32));
    std::copy_n(bytes.c_str(), words.size() * sizeof(u32), reinterpret_cast<char*>(words.data()));
    return words;
}

PythonText text_of(nb::handle text, bool has_stray_bytes = false) {
    PyObject* str = text.ptr();
    if (!PyUnicode_Check(str)) throw nb::type_error("expected a str");
#if PY_VERSION_HEX < 0x030C0000
    if (PyUnicode_READY(str)) throw nb::python_error();
#endif
    return {PyUnicode_DATA(str), size_t(PyUnicode_GET_LENGTH(str)), int(PyUnicode_KIND(str)),
            bool(PyUnicode_IS_ASCII(str)), has_stray_bytes};
}

void append_piece(PythonText piece, bool raw_bytes, Bytes& out) {
    raw_bytes ? piece.append_spelt_bytes(out) : piece.append_utf8(out);
}

nb::object piece_of(Text text, bool raw_bytes) {
    if (!raw_bytes) return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "replace"));
    Bytes spelt;
    for (const u8 byte : text) append_char(kAlphabet[byte], spelt);
    return nb::str(spelt.data(), spelt.size());
}

Vocabulary vocabulary_of(const nb::tuple& pieces, const std::vector<u32>& hidden_ids,
                         bool raw_bytes) {
    std::vector<bool> hidden(pieces.size());
    for (const u32 id : hidden_ids) hidden.at(id) = true;
    Vocabulary vocabulary(pieces.size());
    Bytes text;
    for (const nb::handle piece : pieces) {
        text.clear();
        append_piece(text_of(piece), raw_bytes, text);
        vocabulary.add(text.text(), hidden[vocabulary.size()]);
    }
    return vocabulary;
}

u32 unknown_id(std::optional<u32> id, const nb::tuple& pieces) {
    require(!id || *id < pieces.size(), "the unknown token is no piece");
    return id.value_or(kNone);
}

// Gives a Bpe its merges, in order of rank.
class MergeReader {
  public:
    MergeReader(Bpe& model, bool raw_bytes, bool last_wins, size_t prefix_size)
        : model_(model), raw_bytes_(raw_bytes), last_wins_(last_wins), prefix_size_(prefix_size) {}

    void operator()(const nb::tuple& merges) {
        for (const nb::handle merge : merges) {
            PyObject* pair = merge.ptr();
            const bool is_pair = (PyTuple_Check(pair) || PyList_Check(pair)) && Py_SIZE(pair) == 2;
            PyObject** halves = is_pair ? PySequence_Fast_ITEMS(pair) : nullptr;
            require(halves && PyUnicode_Check(halves[0]) && PyUnicode_Check(halves[1]),
                    "a merge is not a pair of strings");
            add(text_of(halves[0]), text_of(halves[1]));
        }
        flush();
    }

    // The text of a tokkit.merges.PackedMerges: "left right", each ended by NUL.
    void operator()(const nb::str& packed) {
        const PythonText all = text_of(packed);
        for (size_t begin = 0, end = 0; begin < all.size; begin = ++end) {
            size_t space = 0;
            for (; end < all.size && all[end]; ++end)
                if (!space && end > begin && all[end] == ' ') space = end;
            add(all.slice(begin, space ? space : end), all.slice(space ? space + 1 : end, end));
        }
        flush();
    }

  private:
    static constexpr size_t kBlock = 32;

    void add(PythonText left, PythonText right) {
        Bytes& text = texts_[size_];
        text.clear();
        append_piece(left, raw_bytes_, text);
        const size_t middle = text.size();
        append_piece(right, raw_bytes_, text);
        const size_t end = text.size();
        if (prefix_size_) {
            // What they make lacks the right one's prefix, so it is spelt out after them.
            text.room(end);
            text.append(text.text().substr(0, middle));
            text.append(text.text().substr(0, end).substr(std::min(end, middle + prefix_size_)));
        }
        const Text all = text.text();
        block_[size_] = {all.substr(0, middle), all.substr(middle, end - middle),
                         all.substr(prefix_size_ ? end : 0)};
        if (++size_ == kBlock) flush();
    }

    void flush() {
        const auto fault = model_.add_merges({block_, std::exchange(size_, 0)}, last_wins_);
        if (!fault) return;
        const auto& [merge, missing] = *fault;
        throw Invalid(nb::str("the merge ({!r}, {!r}) needs the missing piece {!r}")
                          .format(piece_of(merge[0], raw_bytes_), piece_of(merge[1], raw_bytes_),
                                  piece_of(missing, raw_bytes_))
                          .c_str());
    }

    Bpe& model_;
    bool raw_bytes_, last_wins_;
    size_t prefix_size_, size_ = 0;
    Bytes texts_[kBlock];
    Bpe::MergeTexts block_[kBlock];
};

template <class T>
nb::object array_of(Buffer<T> values) {
    values.shrink_to_fit();
    auto* owned = new Buffer<T>(std::move(values));
    const nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<Buffer<T>*>(p); });
    return nb::ndarray<nb::numpy, T, nb::ndim<1>>(owned->data(), {owned->size()}, owner).cast();
}

// A Pipeline as Python calls it. The GIL guards this class's own state, and a fork holds the GIL.
class Encoder {
  public:
    Encoder(std::shared_ptr<Pipeline> pipeline, bool raw_bytes, nb::object raw_text_type,
            nb::object find_seams)
        : pipeline_(std::move(pipeline)),
          raw_bytes_(raw_bytes),
          raw_text_type_(std::move(raw_text_type)),
          find_seams_(std::move(find_seams)) {}

    Encoder(const Encoder&) = delete;

    nb::object encode(nb::handle str, bool parse_special) {
        const PythonText text = read(str);
        if (text.size <= Batch::kTaskSize) {
            const Lease lease(*this);
            return list_of(encode_short(text, parse_special, *lease.worker));
        }
        Ids ids;
        ids.room(text.size / 3);
        run({&text, 1}, parse_special, 1, [&](auto part, bool) { ids.append(part); });
        return list_of(ids);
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
        explicit Lease(Encoder& encoder) : idle(encoder.idle_) {
            if (idle.empty()) idle.push_back(encoder.pipeline_->new_worker());
            worker = std::move(idle.back());
            idle.pop_back();
        }
        Lease(Lease&&) = default;
        ~Lease() {
            // After an error, a worker may hold half a text.
            if (worker && worker->longest_input <= kLargeScratch && !std::uncaught_exceptions())
                idle.push_back(std::move(worker));
        }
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
        const auto is_long = [](const PythonText& text) { return text.size > Batch::kTaskSize; };
        if (find_seams_.is_valid() && std::ranges::any_of(texts, is_long)) {
            using Pairs = std::vector<std::pair<u32, u32>>;
            const nb::object find = find_seams_;
            for (const auto& [left, right] : nb::cast<Pairs>(find())) seams_.add(left, right);
            find_seams_.reset();
        }
        Batch batch(*pipeline_, texts, seams_, parse_special, std::move(sink));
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

    // Each id has one int object, made when it first appears.
    nb::object list_of(const Ids& ids) {
        nb::object list = checked(PyList_New(ids.size()));
        PyObject** items = PySequence_Fast_ITEMS(list.ptr());
        for (const u32 id : ids) {
            if (id >= ints_.size()) [[unlikely]]
                ints_.resize(id + 1);
            nb::object& number = ints_[id];
            if (!number.is_valid()) [[unlikely]]
                number = checked(PyLong_FromUnsignedLong(id));
            *items++ = Py_NewRef(number.ptr());
        }
        return list;
    }

    std::shared_ptr<Pipeline> pipeline_;
    bool raw_bytes_;
    nb::object raw_text_type_, find_seams_;
    Seams seams_;
    Workers idle_;
    std::vector<nb::object> ints_;
};

// The value of a small, plain int, or a number beyond any vocabulary.
size_t small_int(PyObject* object) {
    if (!PyLong_CheckExact(object)) return kNone;
    auto* number = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX < 0x030C0000
    return Py_SIZE(number) == 1 ? number->ob_digit[0] : Py_SIZE(number) == 0 ? 0 : kNone;
#else
    return PyUnstable_Long_IsCompact(number) ? PyUnstable_Long_CompactValue(number) : kNone;
#endif
}

// None where the list holds anything but valid ids.
template <PyObject* (*Make)(const char*, Py_ssize_t)>
nb::object decode(const Decoder& decoder, const nb::list& ids, bool skip_special) {
    PyObject** items = PySequence_Fast_ITEMS(ids.ptr());
    Bytes out;
    const auto id_at = [items](size_t index) { return small_int(items[index]); };
    if (!decoder.decode(ids.size(), id_at, skip_special, out)) return nb::none();
    return checked(Make(out.data(), out.size()));
}

PyObject* lenient_str(const char* data, Py_ssize_t size) {
    return PyUnicode_DecodeUTF8(data, size, "replace");
}

void bind_steps(nb::module_& m) {
    nb::class_<Automaton>(m, "Automaton")
        .def("__init__", [](Automaton* self, nb::bytes symbols, nb::bytes backward,
                            nb::bytes forward, size_t hints) {
            new (self) Automaton(view(symbols), words_of(backward), words_of(forward), hints);
        });
    nb::enum_<Splitter::Behavior>(m, "Behavior")
        .value("isolated", Splitter::Behavior::kIsolated)
        .value("removed", Splitter::Behavior::kRemoved)
        .value("merged_with_previous", Splitter::Behavior::kMergedWithPrevious)
        .value("merged_with_next", Splitter::Behavior::kMergedWithNext)
        .value("contiguous", Splitter::Behavior::kContiguous);
    nb::class_<Splitter>(m, "Splitter")
        .def(nb::init<std::shared_ptr<const Automaton>, Splitter::Behavior, bool>());

    nb::class_<Charsmap>(m, "Charsmap")
        .def("__init__", [](Charsmap* self, nb::bytes units, std::string replacements) {
            new (self) Charsmap(words_of(units), std::move(replacements));
        });
    nb::class_<LocalStep>(m, "LocalStep")
        .def("image", [](const LocalStep& step, const std::string& text) {
            Bytes out;
            step.append(text, out);
            return step.isolated(text) ? std::string(out.text()) : std::string();
        });
    nb::class_<CharMap, LocalStep>(m, "CharMap").def(nb::init<std::vector<CharMap::Rule>>());
    nb::class_<ByteMap, LocalStep>(m, "ByteMap").def(nb::init<>());
    nb::class_<UnicodeForm, LocalStep>(m, "UnicodeForm")
        .def(nb::init<std::map<u32, std::string>, std::map<u32, u8>,
                      std::map<std::pair<u32, u32>, u32>>());
    nb::class_<GraphemeCharsmap, LocalStep>(m, "GraphemeCharsmap")
        .def(nb::init<Charsmap, std::vector<Graphemes::Range>>());

    nb::class_<Rewriter>(m, "Rewriter");
    nb::class_<LocalChain, Rewriter>(m, "LocalChain")
        .def(nb::init<std::vector<std::shared_ptr<const LocalStep>>>());
    nb::class_<LongestCharsmap, Rewriter>(m, "LongestCharsmap")
        .def(nb::init<Charsmap, std::vector<std::string>>());
    nb::class_<Prepend, Rewriter>(m, "Prepend").def(nb::init<std::string, bool, bool>());
    nb::class_<Strip, Rewriter>(m, "Strip").def(nb::init<CharSet::Ranges, bool, bool>());
    nb::class_<Replace, Rewriter>(m, "Replace")
        .def(nb::init<std::shared_ptr<const Automaton>, std::string>());

    nb::class_<AddedToken>(m, "AddedToken")
        .def(nb::init<u32, std::string, bool, bool, bool, bool>());
    nb::class_<AddedTokens>(m, "AddedTokens")
        .def(nb::init<std::vector<AddedToken>, bool, CharSet::Ranges, CharSet::Ranges>());
}

void bind_models(nb::module_& m) {
    using Hidden = const std::vector<u32>&;
    using Unknown = std::optional<u32>;
    using Made = std::shared_ptr<Model>;
    nb::class_<Model>(m, "Model").def("separates", &Model::separates);

    m.def("bpe",
          [](nb::tuple pieces, Hidden hidden, Unknown unknown, bool raw_bytes, bool byte_fallback,
             bool fuse_unk, bool ignore_merges, std::variant<nb::tuple, nb::str> merges,
             size_t merge_count, bool last_wins, bool merge_unknown, std::string prefix,
             std::string suffix, std::vector<u32> whole_words) -> Made {
              auto model = std::make_shared<Bpe>(
                  vocabulary_of(pieces, hidden, raw_bytes),
                  BpeOptions{raw_bytes, unknown_id(unknown, pieces), byte_fallback, fuse_unk,
                             ignore_merges, merge_unknown, prefix, suffix, whole_words},
                  merge_count);
              std::visit(MergeReader(*model, raw_bytes, last_wins, prefix.size()), merges);
              model->finish();
              return model;
          });
    m.def("scored_bpe",
          [](nb::tuple pieces, Hidden hidden, Unknown unknown, bool raw_bytes, bool byte_fallback,
             bool fuse_unk, bool ignore_merges, const std::vector<double>& scores) -> Made {
              auto model = std::make_shared<Bpe>(vocabulary_of(pieces, hidden, raw_bytes),
                                                 BpeOptions{raw_bytes,
                                                            unknown_id(unknown, pieces),
                                                            byte_fallback,
                                                            fuse_unk,
                                                            ignore_merges,
                                                            true,
                                                            {},
                                                            {},
                                                            {}},
                                                 pieces.size() * 2);
              model->add_merges_by_score(scores);
              model->finish();
              return model;
          });
    m.def("unigram",
          [](nb::tuple pieces, Hidden hidden, Unknown unknown, const std::vector<double>& scores,
             double unknown_score, bool byte_fallback, bool single) -> Made {
              const auto make = [&]<class Sum>(Sum) -> Made {
                  return std::make_shared<Unigram<Sum>>(vocabulary_of(pieces, hidden, false),
                                                        scores, unknown_id(unknown, pieces),
                                                        unknown_score, byte_fallback);
              };
              return single ? make(float{}) : make(double{});
          });
    m.def("wordpiece",
          [](nb::tuple pieces, Hidden hidden, Unknown unknown, std::string prefix,
             size_t max_characters) -> Made {
              return std::make_shared<WordPiece>(vocabulary_of(pieces, hidden, false),
                                                 unknown_id(unknown, pieces), prefix,
                                                 max_characters);
          });
    m.def("wordlevel", [](nb::tuple pieces, Hidden hidden, Unknown unknown) -> Made {
        return std::make_shared<WordLevel>(vocabulary_of(pieces, hidden, false),
                                           unknown_id(unknown, pieces));
    });
}

}  // namespace

NB_MODULE(_tokkit_kernel, m) {
    m.attr("INTERFACE") = kInterface;
    m.attr("AVX2") = simd::use_avx2;
    // Tokenizers that live as long as the interpreter are no leak.
    nb::set_leak_warnings(false);
    nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
        try {
            std::rethrow_exception(thrown);
        } catch (const Invalid& invalid) {
            const nb::object type = nb::module_::import_("tokkit.errors").attr("TokkitError");
            PyErr_Format(type.ptr(), "invalid tokenizer: %s.", invalid.what());
        }
    });
    bind_steps(m);
    bind_models(m);

    using Tokens = std::shared_ptr<const AddedTokens>;
    nb::class_<Pipeline>(m, "Pipeline")
        .def(nb::init<Tokens, Tokens, std::vector<Step>, size_t, size_t,
                      std::shared_ptr<const Model>, bool, size_t>());
    nb::class_<Encoder>(m, "Encoder")
        .def(nb::init<std::shared_ptr<Pipeline>, bool, nb::object, nb::object>())
        .def("encode", &Encoder::encode)
        .def("count", &Encoder::count)
        .def("encode_batch", &Encoder::encode_batch)
        .def("encode_word", &Encoder::encode_word);

    nb::class_<Decoder>(m, "Decoder")
        .def("__init__",
             [](Decoder* self, nb::list inner, nb::list initial, nb::bytes flags) {
                 Decoder decoder;
                 for (size_t id = 0; id < flags.size(); ++id)
                     decoder.add(view(nb::cast<nb::bytes>(inner[id])),
                                 view(nb::cast<nb::bytes>(initial[id])), flags.c_str()[id]);
                 new (self) Decoder(std::move(decoder));
             })
        .def("text", &decode<lenient_str>)
        .def("data", &decode<PyBytes_FromStringAndSize>);
}
