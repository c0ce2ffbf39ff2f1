// The look-up structures that the stages share.
#pragma once

#include <vector>

#include "utf8.hpp"

namespace tokkit {

// Tables that are not what the kernel expects. Python shows it as a TokkitError.
struct Invalid : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* fault) {
    if (!condition) throw Invalid(fault);
}

// Hashes are good in their high bits.
inline u64 hash_of(u64 key) { return key * 0x9E3779B97F4A7C15; }
inline u64 hash_of(u64 low, u64 high) {
    const u64 mixed = low * 0xD6E8FEB86659FD93;
    return hash_of(std::rotl(mixed, 32) ^ high);
}
inline u64 hash_of(Text text) {
    const char* data = text.data();
    const size_t size = text.size();
    if (size >= 8) {
        u64 hash = size;
        for (size_t at = 0; at + 8 < size; at += 8) hash = hash_of(hash, load<u64>(data + at));
        return hash_of(hash, load<u64>(data + size - 8));
    }
    if (size >= 4) return hash_of(load<u32>(data) | size << 32, load<u32>(data + size - 4));
    return size ? hash_of(u8(data[0]) | u8(data[size / 2]) << 8 | size << 16, u8(text.back())) : 0;
}

// A set of hashes that may say yes wrongly, in a fraction of a table's space.
class Filter {
  public:
    explicit Filter(size_t expected)
        : words_(std::bit_ceil(expected / 8 + 2)), shift_(65 - std::bit_width(words_.size())) {}

    void insert(u64 hash) { words_[hash >> shift_] |= bits(hash); }
    bool may_have(u64 hash) const { return (words_[hash >> shift_] & bits(hash)) == bits(hash); }

  private:
    static u64 bits(u64 hash) { return u64{1} << (hash >> 32 & 63) | u64{1} << (hash >> 38 & 63); }

    std::vector<u64> words_;
    int shift_;
};

// Maps two 32-bit numbers, of which the first is not kNone, to a Value of two more.
template <class Value>
class PairTable {
  public:
    explicit PairTable(size_t expected = 0)
        : capacity_(std::bit_ceil(expected + expected / 2 + 2)),
          shift_(65 - std::bit_width(capacity_)),
          slots_(capacity_) {}

    static u64 key(u32 first, u32 second) { return ~(u64{first} << 32 | second); }

    const Value* find(u64 key) const {
        const Slot& slot = probe(key);
        return slot.key ? &slot.value : nullptr;
    }

    // The key's value, which is `initial` if the key is new. The next call may move it.
    Value& emplace(u64 key, Value initial) {
        if (size_ * 3 >= capacity_ * 2 - 2) grow();
        Slot& slot = probe(key);
        if (!slot.key) slot = {key, initial}, ++size_;
        return slot.value;
    }

  private:
    struct Slot {
        u64 key;
        Value value;
    };

    Slot& probe(u64 key) const {
        size_t index = hash_of(key) >> shift_;
        while (slots_[index].key != key && slots_[index].key) index = (index + 1) & (capacity_ - 1);
        return slots_[index];
    }

    void grow() {
        PairTable larger(capacity_);
        for (const Slot& slot : std::span(slots_.data(), capacity_))
            if (slot.key) larger.emplace(slot.key, slot.value);
        *this = std::move(larger);
    }

    size_t capacity_, size_ = 0;
    int shift_;
    Zeroed<Slot> slots_;
};

// Strings and their numbers, searched by prefix. A step is a whole character.
class Trie {
  public:
    static constexpr u32 kRoot = 0;

    void insert(Text text, u32 value) {
        u32 node = kRoot;
        for_each_char(text, [&](u32 code, Text bytes) {
            Edge& edge = edges_.emplace(edges_.key(node, code), {kNone, kNone});
            if (bytes.end() == text.end()) {
                edge.value = value;
            } else {
                if (edge.node == kNone) edge.node = nodes_++;
                node = edge.node;
            }
        });
    }

    // Calls `visit(value, size)` for each string that begins the text, from the shortest.
    template <class Visit>
    void prefixes(Text text, u32 node, Visit visit) const {
        for (size_t at = 0; at < text.size() && node != kNone;) {
            const Char c = char_at(&text[at]);
            const Edge* edge = edges_.find(edges_.key(node, c.code));
            if (!edge) return;
            at += c.size;
            if (edge->value != kNone) visit(edge->value, at);
            node = edge->node;
        }
    }

    struct Found {
        u32 value = kNone;
        size_t size = 0;
    };
    Found longest(Text text, u32 node = kRoot) const {
        Found found;
        prefixes(text, node, [&](u32 value, size_t size) { found = {value, size}; });
        return found;
    }

    u32 find(Text text) const {
        const Found found = longest(text);
        return found.size == text.size() ? found.value : kNone;
    }

    // The node from which the strings that begin with `prefix` go on, or kNone.
    u32 after(Text prefix) const {
        u32 node = kRoot;
        for_each_char(prefix, [&](u32 code, Text) {
            const Edge* edge = node == kNone ? nullptr : edges_.find(edges_.key(node, code));
            node = edge ? edge->node : kNone;
        });
        return node;
    }

  private:
    struct Edge {
        u32 node, value;
    };
    PairTable<Edge> edges_;
    u32 nodes_ = 1;
};

// Sorted, inclusive ranges of code points.
class CharSet {
  public:
    using Ranges = std::vector<std::pair<u32, u32>>;
    explicit CharSet(Ranges ranges) : ranges_(std::move(ranges)) {}

    bool contains(u32 code) const {
        const auto range = std::ranges::lower_bound(ranges_, code, {}, &Ranges::value_type::second);
        return range != ranges_.end() && range->first <= code;
    }

    // How many bytes of such characters the text has at its start, and at its end.
    size_t leading(Text text) const {
        size_t size = 0;
        while (size < text.size() && contains(char_at(&text[size]).code))
            size += char_size(text[size]);
        return size;
    }
    size_t trailing(Text text) const {
        size_t end = text.size();
        for (Char c; end && contains((c = char_before(text.data() + end)).code);) end -= c.size;
        return text.size() - end;
    }

  private:
    Ranges ranges_;
};

}  // namespace tokkit
