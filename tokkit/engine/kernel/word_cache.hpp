// Remembers the ids of words, for all threads at once.
//
// An entry is written once and never changed, so reading takes no lock. A table that fills up is
// replaced, by a larger copy or, at the size limit, by an empty one, and lives on until its last
// reader has moved over. Nothing here ever waits for a lock, so a fork cannot strand one.
#pragma once

#include <atomic>
#include <mutex>

#include "splitter.hpp"

namespace tokkit {

// A word of up to 15 bytes is its own key. A longer one has its hash here, and its bytes in the
// arena. The last byte holds the size, or 0 for a long word, under the pipeline step's tag.
struct Key {
    static constexpr size_t kMaxShort = 15, kMaxLong = 256;
    static constexpr u32 kMaxTag = 14;
    u64 low, high;

    // Reads 16 bytes. The key means nothing if the word is long.
    static Key of_short(const char* word, size_t size, u32 tag) {
        static constexpr auto kMasks = [] {
            std::array<std::array<u64, 4>, kMaxShort + 2> masks{};
            for (u64 size = 1; size <= kMaxShort; ++size) {
                for (u64 i = 0; i < size; ++i) masks[size][i / 8] |= u64{0xFF} << i % 8 * 8;
                masks[size][2] = size << 56;
            }
            return masks;
        }();
        const auto& mask = kMasks[std::min(size, kMaxShort + 1)];
        return {load<u64>(word) & mask[0], (load<u64>(word + 8) & mask[1]) | mask[2] | tagged(tag)};
    }
    static Key of(Text word, u32 tag) {
        if (word.size() <= kMaxShort) return of_short(word.data(), word.size(), tag);
        return {hash_of(word), word.size() | tagged(tag)};
    }
    u64 hash() const { return hash_of(low, high); }

  private:
    static u64 tagged(u32 tag) { return u64{tag + 1} << 60; }
};

class CacheTable {
  public:
    struct Entry {
        static constexpr u64 kEmpty = 0, kBeingWritten = 1;
        static constexpr u32 kInline = 4, kInArena = 0xFF;
        std::atomic<u64> low, high;
        // Up to four ids, with their number in the last one's top byte. Or else the offset and
        // the number of ids in the arena, where a long word's bytes follow them.
        u32 ids[kInline];

        bool holds(Key key) const {
            return ((high.load(std::memory_order_acquire) ^ key.high) |
                    (low.load(std::memory_order_relaxed) ^ key.low)) == 0;
        }
        u32 inline_count() const { return ids[kInline - 1] >> 24; }
        // Always writes four ids. Returns the end of those that count.
        u32* write_inline(u32* out) const {
            std::memcpy(out, ids, sizeof ids);
            out[kInline - 1] &= 0xFFFFFF;
            return out + inline_count();
        }
    };
    struct Arena {
        explicit Arena(size_t capacity) : words(new u32[capacity]), capacity(capacity) {}
        std::unique_ptr<u32[]> words;
        size_t capacity;
        std::atomic<size_t> used = 0;
    };

    CacheTable(size_t capacity, std::shared_ptr<Arena> arena)
        : capacity_(capacity),
          shift_(65 - std::bit_width(capacity)),
          entries_(capacity + kProbes),
          arena_(std::move(arena)) {}

    const Entry* entries() const { return entries_.data(); }
    int shift() const { return shift_; }
    size_t capacity() const { return capacity_; }
    bool arena_is_full() const { return arena_->used > arena_->capacity; }

    // Counts entries that a thread has added, and says whether it is time for another table.
    bool crowded_after(size_t added) { return (size_ += added) > capacity_ / 2 || arena_is_full(); }

    bool append(Text word, Key key, Ids& out) const {
        for (const Entry& entry : window(key)) {
            if (entry.high.load(std::memory_order_relaxed) == Entry::kEmpty) break;
            if (!entry.holds(key)) continue;
            if (entry.inline_count() != Entry::kInArena) {
                out.end_at(entry.write_inline(out.room(Entry::kInline)));
                return true;
            }
            const std::span ids(&arena_->words[entry.ids[0]], entry.ids[1]);
            if (word.size() > Key::kMaxShort &&
                std::memcmp(ids.data() + ids.size(), word.data(), word.size()))
                return false;
            out.append(ids);
            return true;
        }
        return false;
    }

    void insert(Text word, Key key, std::span<const u32> ids) {
        u32 value[Entry::kInline] = {};
        if (word.size() <= Key::kMaxShort) word = {};
        if (word.empty() && ids.size() <= Entry::kInline) {
            std::ranges::copy(ids, value);
            value[Entry::kInline - 1] |= ids.size() << 24;
        } else {
            const size_t size = ids.size() + (word.size() + 3) / 4;
            const size_t offset = arena_->used.fetch_add(size, std::memory_order_relaxed);
            if (offset + size > arena_->capacity) return;
            u32* after_ids = std::ranges::copy(ids, &arena_->words[offset]).out;
            std::ranges::copy(word, reinterpret_cast<char*>(after_ids));
            value[0] = offset, value[1] = ids.size(), value[3] = Entry::kInArena << 24;
        }
        publish(key, value);
    }

    std::shared_ptr<CacheTable> copy(size_t capacity) const {
        auto larger = std::make_shared<CacheTable>(capacity, arena_);
        for (const Entry& entry : std::span(entries(), capacity_ + kProbes)) {
            const u64 high = entry.high.load(std::memory_order_acquire);
            if (high > Entry::kBeingWritten) larger->publish({entry.low, high}, entry.ids);
        }
        larger->size_ = size_.load();
        return larger;
    }

  private:
    // A word that finds no room this near its place is not remembered, whatever the text does.
    static constexpr size_t kProbes = 8;

    std::span<Entry> window(Key key) const { return {&entries_[key.hash() >> shift_], kProbes}; }

    void publish(Key key, const u32* value) {
        for (Entry& entry : window(key)) {
            u64 high = entry.high.load(std::memory_order_relaxed);
            if (high != Entry::kEmpty ||
                !entry.high.compare_exchange_strong(high, Entry::kBeingWritten))
                continue;
            entry.low.store(key.low, std::memory_order_relaxed);
            std::memcpy(entry.ids, value, sizeof entry.ids);
            entry.high.store(key.high, std::memory_order_release);
            return;
        }
    }

    size_t capacity_;
    int shift_;
    Zeroed<Entry> entries_;
    std::shared_ptr<Arena> arena_;
    alignas(64) std::atomic<size_t> size_ = 0;
};

class WordCache {
  public:
    // Half of the bytes are for the table and a quarter for the arena. The rest allows for the
    // smaller table that is being copied.
    explicit WordCache(size_t bytes)
        : max_capacity_(std::bit_floor(bytes / 2 / sizeof(CacheTable::Entry))),
          arena_capacity_(std::min<size_t>(bytes / 4 / sizeof(u32), kNone)) {
        if (max_capacity_ >= 2) table_ = empty_table();
        current_ = table_.get();
    }

    // One thread's hold on the cache.
    class Reader {
      public:
        // Appends the ids of each word. `encode(word, out)` is called for those that are not
        // known, and for all words of more than `max_size` bytes. It may use this Reader.
        template <class Encode>
        void append(WordCache& cache, Text text, Words words, u32 tag, size_t max_size, Ids& out,
                    Encode encode) {
            const auto word = [&](size_t i) {
                return Text(text.data() + words.starts[i], words.ends[i] - words.starts[i]);
            };
            cache.update(table_);
            if (!table_ || tag > Key::kMaxTag) {
                for (size_t i = 0; i < words.size; ++i) encode(word(i), out);
                return;
            }
            // All of a block's entries are fetched from memory before the first is needed.
            for (size_t first = 0; first < words.size; first += kBlock) {
                const size_t size = std::min(kBlock, words.size - first);
                Lookup lookups[kBlock];
                const CacheTable::Entry* entries = table_->entries();
                const int shift = table_->shift();
                for (size_t i = 0; i < size; ++i) {
                    const Text bytes = word(first + i);
                    const Key key = Key::of_short(bytes.data(), bytes.size(), tag);
                    lookups[i] = {key, key.hash()};
                    __builtin_prefetch(entries + (lookups[i].hash >> shift));
                }
                for (size_t i = 0; (i = append_hits(lookups, i, size, out)) < size; ++i)
                    append_other(cache, word(first + i), tag, max_size, out, encode);
            }
        }

      private:
        static constexpr size_t kBlock = 128, kInsertsPerCount = 32;
        struct Lookup {
            Key key;
            u64 hash;
        };

        // Goes on while words are in their first place with their ids inline.
        size_t append_hits(const Lookup* lookups, size_t i, size_t size, Ids& out) const {
            const CacheTable::Entry* entries = table_->entries();
            const int shift = table_->shift();
            u32* end = out.room((size - i) * CacheTable::Entry::kInline);
            for (; i < size; ++i) {
                const CacheTable::Entry& entry = entries[lookups[i].hash >> shift];
                if (!entry.holds(lookups[i].key) || entry.inline_count() == entry.kInArena) break;
                end = entry.write_inline(end);
            }
            out.end_at(end);
            return i;
        }

        template <class Encode>
        [[gnu::noinline]] void append_other(WordCache& cache, Text word, u32 tag, size_t max_size,
                                            Ids& out, Encode& encode) {
            if (word.size() > max_size) return encode(word, out);
            const Key key = Key::of(word, tag);
            if (table_->append(word, key, out)) return;
            const size_t start = out.size();
            encode(word, out);
            table_->insert(word, key, out.from(start));
            if (++inserts_ % kInsertsPerCount == 0 && table_->crowded_after(kInsertsPerCount))
                cache.replace(table_);
        }

        std::shared_ptr<CacheTable> table_;
        size_t inserts_ = 0;
    };

  private:
    static constexpr size_t kFirstCapacity = 1 << 13;

    std::shared_ptr<CacheTable> empty_table() const {
        return std::make_shared<CacheTable>(std::min(kFirstCapacity, max_capacity_),
                                            std::make_shared<CacheTable::Arena>(arena_capacity_));
    }

    void update(std::shared_ptr<CacheTable>& held) {
        if (held.get() == current_.load(std::memory_order_relaxed)) return;
        if (const std::unique_lock lock{mutex_, std::try_to_lock}) held = table_;
    }

    void replace(std::shared_ptr<CacheTable>& crowded) {
        const std::unique_lock lock{mutex_, std::try_to_lock};
        if (!lock) return;
        if (crowded == table_) {
            const size_t capacity = std::min(crowded->capacity() * 4, max_capacity_);
            const bool can_grow = capacity > crowded->capacity() && !crowded->arena_is_full();
            table_ = can_grow ? crowded->copy(capacity) : empty_table();
            current_ = table_.get();
        }
        crowded = table_;
    }

    size_t max_capacity_, arena_capacity_;
    std::mutex mutex_;
    std::shared_ptr<CacheTable> table_;
    // The same table, to be compared without the mutex.
    std::atomic<const CacheTable*> current_ = nullptr;
};

}  // namespace tokkit
