// The look-up structures that the stages share.
#pragma once

#include <random>
#include <vector>

#include "simd.hpp"
#include "utf8.hpp"

namespace tokkit {

// Tables that are not what the kernel expects. Python shows it as a TokkitError.
struct Invalid : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* fault) {
    if (!condition) throw Invalid(fault);
}

// Unknown to whoever writes a file, so that its pieces cannot be chosen to collide.
inline u64 new_seed() { return u64{std::random_device{}()} << 32 | std::random_device{}(); }
inline const u64 kSeed = new_seed(), kOtherSeed = new_seed();

// This one is good in its high bits, and the others in all.
inline u64 hash_of(u64 key) { return (key ^ kSeed) * 0x9E3779B97F4A7C15; }
inline u64 hash_of(u64 low, u64 high) {
    const u64 a = low ^ kSeed, b = high ^ kOtherSeed;
    return u64(__uint128_t{a} * b >> 64) ^ a * b;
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

// The first bytes of a text, and zeros after them.
struct Prefix {
    static constexpr size_t kSize = 16;
    u64 low, high;

    // Reads all 16 bytes, however few of them count.
    static Prefix of(const char* text, size_t size) {
        static constexpr auto kMasks = [] {
            std::array<Prefix, kSize> masks{};
            for (size_t size = 0; size < kSize; ++size)
                for (size_t i = 0; i < size; ++i)
                    (i < 8 ? masks[size].low : masks[size].high) |= u64{0xFF} << i % 8 * 8;
            return masks;
        }();
        return {load<u64>(text) & kMasks[size].low, load<u64>(text + 8) & kMasks[size].high};
    }
};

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

// Maps two 32-bit numbers, of which the first is not kNone, to a Value of up to eight bytes. A
// look-up nearly always reads one cache line and takes no branch that depends on the answer.
template <class Value>
class PairTable {
    static constexpr u32 kWays = 4;
    struct alignas(64) Bucket {
        u64 keys[kWays];
        Value values[kWays];
    };

  public:
    // What a look-up needs, for a loop to keep in registers.
    struct View {
        Bucket* buckets;
        // Eight bits for each bucket, chosen by the hash: a key like this found the bucket full.
        u8* spills;
        size_t last;
        int shift;

        // GCC drops a call to a function that only prefetches, unless it is inlined first.
        [[gnu::always_inline]] void prefetch(u64 key) const {
            __builtin_prefetch(&buckets[hash_of(key) >> shift]);
        }

        // The key's value, or a default Value.
        template <class Instructions = simd::portable::Instructions>
        Value find(u64 key, Instructions = {}) const {
            static constexpr Value kMissing{};
            const u64 hash = hash_of(key);
            for (size_t index = hash >> shift;; index = (index + 1) & last) {
                const Bucket& bucket = buckets[index];
                const u32 equal = Instructions::equal_keys(bucket.keys, key);
                if (equal >= (spills[index] >> spill_bit(hash) & 1u)) [[likely]]
                    return *pick(equal, &bucket.values[std::countr_zero(equal) % kWays], &kMissing);
            }
        }
    };

    explicit PairTable(size_t expected = 0)
        : capacity_(std::bit_ceil(expected * 2 / 5 + 2)), buckets_(capacity_), spills_(capacity_) {}

    static u64 key(u32 first, u32 second) { return ~(u64{first} << 32 | second); }

    View view() const {
        return {buckets_.data(), spills_.data(), capacity_ - 1, std::countl_zero(capacity_) + 1};
    }
    [[gnu::always_inline]] void prefetch(u64 key) const { view().prefetch(key); }
    Value find(u64 key) const { return view().find(key); }

    // The key's value, which starts as a default Value. The next call may move it.
    Value& operator[](u64 key) {
        if (size_ > capacity_ * 5 / 2) grow();
        const u64 hash = hash_of(key);
        for (size_t index = hash >> view().shift;; index = (index + 1) & (capacity_ - 1)) {
            Bucket& bucket = buckets_[index];
            using simd::portable::Instructions;
            if (const u32 equal = Instructions::equal_keys(bucket.keys, key))
                return bucket.values[std::countr_zero(equal)];
            if (const u32 free = Instructions::equal_keys(bucket.keys, 0)) {
                bucket.keys[std::countr_zero(free)] = key, ++size_;
                return bucket.values[std::countr_zero(free)] = {};
            }
            spills_[index] |= 1 << spill_bit(hash);
        }
    }

  private:
    static u32 spill_bit(u64 hash) { return hash >> 32 & 7; }

    void grow() {
        PairTable larger(size_ * 3 / 2);
        for (const Bucket& bucket : std::span(buckets_.data(), capacity_))
            for (u32 i = 0; i < kWays && bucket.keys[i]; ++i)
                larger[bucket.keys[i]] = bucket.values[i];
        *this = std::move(larger);
    }

    size_t capacity_, size_ = 0;
    Zeroed<Bucket> buckets_;
    Zeroed<u8> spills_;
};

// Strings and their numbers, searched by prefix. A step is a whole character.
class Trie {
  public:
    static constexpr u32 kRoot = 0;
    struct Edge {
        // Where longer strings go on, and the number of the string that ends here.
        u32 node = kNone, value = kNone;
    };

    void insert(Text text, u32 value) {
        u32 node = kRoot;
        for_each_char(text, [&](u32 code, Text bytes) {
            Edge& edge = edges_[edges_.key(node, code)];
            if (bytes.end() == text.end()) {
                edge.value = value;
            } else {
                if (edge.node == kNone) edge.node = nodes_++;
                node = edge.node;
            }
        });
    }

    Edge step(u32 node, u32 code) const { return edges_.find(edges_.key(node, code)); }
    [[gnu::always_inline]] void prefetch(u32 node, u32 code) const {
        edges_.prefetch(edges_.key(node, code));
    }

    // Calls `visit(value, size)` for each string that begins the text, from the shortest.
    template <class Visit>
    void prefixes(Text text, u32 node, Visit visit) const {
        for (size_t at = 0; at < text.size() && node != kNone;) {
            const Char c = char_at(&text[at]);
            const Edge edge = step(node, c.code);
            at += c.size, node = edge.node;
            if (edge.value != kNone) visit(edge.value, at);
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
            if (node != kNone) node = step(node, code).node;
        });
        return node;
    }

  private:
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
