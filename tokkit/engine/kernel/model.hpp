// What the models have in common.
#pragma once

#include <cstdio>

#include "splitter.hpp"

namespace tokkit {

// Pieces by id and ids by piece.
class Vocabulary {
  public:
    // Ids leave their top byte to the word cache.
    static constexpr size_t kMaxSize = 1 << 24;

    explicit Vocabulary(size_t expected) { rehash(expected); }

    size_t size() const { return hidden_.size(); }
    Text piece(u32 id) const { return {texts_.data() + ends_[id], texts_.data() + ends_[id + 1]}; }
    bool reachable(u32 id) const { return !hidden_[id] && find(piece(id)) == id; }
    bool hidden(u32 id) const { return hidden_[id]; }

    // Gives the piece the next id. A repeated piece has its last id that is not hidden.
    u32 add(Text piece, bool hidden) {
        const u32 id = size();
        require(id < kMaxSize && texts_.size() + piece.size() < kNone, "too many pieces");
        if (id * 2 >= slots_.size()) rehash(id * 2);
        texts_.append(piece);
        ends_.push_back(texts_.size());
        hidden_.push_back(hidden || piece.empty());
        index(id);
        return id;
    }

    // Finds hidden pieces too.
    u32 find(Text piece) const { return slots_[probe(piece, hash_of(piece))].id; }

    void prefetch(Text piece) const { __builtin_prefetch(&slots_[hash_of(piece) >> shift_]); }

    u32 find_visible(Text piece) const {
        const u32 id = find(piece);
        return id == kNone || hidden_[id] ? kNone : id;
    }

  private:
    struct Slot {
        u32 check = 0, id = kNone;
    };

    size_t probe(Text text, u64 hash) const {
        for (size_t at = hash >> shift_;; at = (at + 1) & (slots_.size() - 1)) {
            const auto [check, id] = slots_[at];
            if (id == kNone || (check == u32(hash >> 16) && piece(id) == text)) return at;
        }
    }

    void index(u32 id) {
        if (piece(id).empty()) return;
        const u64 hash = hash_of(piece(id));
        Slot& slot = slots_[probe(piece(id), hash)];
        if (slot.id == kNone || !hidden_[id]) slot = {u32(hash >> 16), id};
    }

    void rehash(size_t expected) {
        slots_.assign(std::bit_ceil(expected * 2 + 2), {});
        shift_ = 65 - std::bit_width(slots_.size());
        for (u32 id = 0; id < size(); ++id) index(id);
    }

    Bytes texts_;
    std::vector<u32> ends_{0};
    std::vector<bool> hidden_;
    std::vector<Slot> slots_;
    int shift_;
};

// The `<0xNN>` pieces, for text that has no others.
class BytePieces {
  public:
    BytePieces(const Vocabulary& vocabulary, bool enabled) {
        for (u32 byte = 0; byte < 256; ++byte) {
            char piece[8];
            std::snprintf(piece, sizeof piece, "<0x%02X>", byte);
            ids_[byte] = enabled ? vocabulary.find(piece) : kNone;
        }
    }

    std::span<const u32> ids() const { return ids_; }

    // Appends all of the text's bytes, or none.
    bool append(Text text, Ids& out) const {
        const size_t start = out.size();
        bool complete = true;
        for_each_byte(text, [&](u8 byte) {
            complete &= ids_[byte] != kNone;
            out.push_back(ids_[byte]);
        });
        if (!complete) out.truncate(start);
        return complete;
    }

  private:
    std::array<u32, 256> ids_;
};

// What a model encodes. It is not empty, and a Buffer's slack follows it.
struct Word {
    Text text;
    // It was cut from a longer word, so no rule about whole words applies.
    bool is_part = false;
};

// The ids of several words.
class IdLists {
  public:
    Ids ids;

    void clear() { ids.clear(), ends_.clear(), ends_.push_back(0); }
    // Ends the list that `ids` has been growing by.
    void close() { ends_.push_back(ids.size()); }
    // Lists `first` up to `last`, end to end.
    std::span<const u32> between(size_t first, size_t last) const {
        return {ids.data() + ends_[first], ids.data() + ends_[last]};
    }

  private:
    Buffer<size_t> ends_;
};

class Model {
  public:
    // One thread's memory for one model.
    struct Scratch {
        virtual ~Scratch() = default;
    };
    virtual ~Model() = default;
    virtual std::unique_ptr<Scratch> new_scratch() const { return std::make_unique<Scratch>(); }

    // Adds a list for each word. Getting many at once lets a model wait for their memory together.
    virtual void encode(std::span<const Word> words, Scratch& scratch, IdLists& out) const = 0;

    // Cuts a long word into parts whose ids are its ids, or gives none.
    virtual Words parts(Text, Buffer<u32>&) const { return {}; }

    // Whether any word may be encoded in two halves wherever these characters meet.
    virtual bool separates(u32, u32) const { return false; }
};

inline Trie trie_of(const Vocabulary& vocabulary) {
    Trie trie;
    for (u32 id = 0; id < vocabulary.size(); ++id)
        if (!vocabulary.hidden(id)) trie.insert(vocabulary.piece(id), id);
    return trie;
}

}  // namespace tokkit
