// Remembers the ids of words, for all threads at once.
//
// An entry is written once and never changed, so reading takes no lock. A table that fills up is
// replaced, by a larger copy or, at the size limit, by an empty one, and lives on until its last
// reader has moved over. Nothing here ever waits for a lock, so a fork cannot strand one.
#pragma once

#include <atomic>
#include <mutex>

#include "tables.hpp"

namespace tokkit {

// A word of up to 15 bytes is its own key, with its size in the last byte. A longer one has its
// hash and size here, and its bytes in the arena. A part of a word is keyed apart from the same
// word.
struct Key {
    static constexpr size_t kMaxShort = 15, kMaxLong = 256;
    static constexpr u64 kLong = u64{1} << 62, kPart = u64{1} << 63;
    u64 low, high;

    // Reads 16 bytes.
    static Key of_short(const char* word, size_t size, u64 flags) {
        static constexpr auto kMasks = [] {
            std::array<std::array<u64, 2>, kMaxShort + 1> masks{};
            for (size_t size = 0; size <= kMaxShort; ++size)
                for (size_t i = 0; i < size; ++i) masks[size][i / 8] |= u64{0xFF} << i % 8 * 8;
            return masks;
        }();
        const auto [low, high] = kMasks[size];
        return {load<u64>(word) & low, (load<u64>(word + 8) & high) | u64{size} << 56 | flags};
    }
    static Key of_long(Text word, u64 flags) {
        return {hash_of(word), word.size() | kLong | flags};
    }

    u64 hash() const { return hash_of(low, high); }
    bool is_long() const { return high & kLong; }
    bool is_part() const { return high & kPart; }
    size_t size() const { return is_long() ? u32(high) : high >> 56 & kMaxShort; }
    bool operator==(const Key&) const = default;
};

class CacheTable {
  public:
    struct Entry {
        static constexpr u64 kEmpty = 0, kBeingWritten = 1;
        static constexpr u32 kInline = 4;
        std::atomic<u64> low, high;
        // One to four ids, with their number in the last one's top byte. If that is zero: the
        // offset and the number of ids in the arena, where a long word's bytes follow them.
        u32 ids[kInline];

        bool holds(Key key) const {
            const u64 published = high.load(std::memory_order_acquire);  // Before `low`.
            return ((published ^ key.high) | (low.load(std::memory_order_relaxed) ^ key.low)) == 0;
        }
        // Always writes four ids. Returns how many count.
        static u32 copy_inline(const u32* ids, u32* out) {
            std::memcpy(out, ids, sizeof(u32) * kInline);
            reinterpret_cast<u8*>(out + kInline)[-1] = 0;
            return ids[kInline - 1] >> 24;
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
    bool crowded_after(size_t added) {
        return (size_ += added) > capacity_ / 3 * 2 || arena_is_full();
    }

    bool append(Text word, Key key, Ids& out) const {
        for (const Entry& entry : window(key)) {
            if (entry.high.load(std::memory_order_relaxed) == Entry::kEmpty) break;
            if (!entry.holds(key)) continue;
            if (const u32 count = Entry::copy_inline(entry.ids, out.room(Entry::kInline))) {
                out.end_at(out.end() + count);
                return true;
            }
            const std::span ids(&arena_->words[entry.ids[0]], entry.ids[1]);
            if (key.is_long() && std::memcmp(ids.data() + ids.size(), word.data(), word.size()))
                return false;
            out.append(ids);
            return true;
        }
        return false;
    }

    void insert(Text word, Key key, std::span<const u32> ids) {
        u32 value[Entry::kInline] = {};
        if (!key.is_long()) word = {};
        if (word.empty() && !ids.empty() && ids.size() <= Entry::kInline) {
            std::ranges::copy(ids, value);
            value[Entry::kInline - 1] |= ids.size() << 24;
        } else {
            const size_t size = ids.size() + (word.size() + 3) / 4;
            const size_t offset = arena_->used.fetch_add(size, std::memory_order_relaxed);
            if (offset + size > arena_->capacity) return;
            u32* after_ids = std::ranges::copy(ids, &arena_->words[offset]).out;
            std::ranges::copy(word, reinterpret_cast<char*>(after_ids));
            value[0] = offset, value[1] = ids.size();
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
            if (entry.holds(key)) return;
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
        table_ = empty_table();
        current_ = table_.get();
    }

    bool enabled() const { return max_capacity_ >= 2; }

    // Moves a thread's hold to the newest table. It is null only if that fails the first time.
    void update(std::shared_ptr<CacheTable>& held) {
        if (held.get() == current_.load(std::memory_order_relaxed)) return;
        if (const std::unique_lock lock{mutex_, std::try_to_lock}) held = table_;
    }

    // Grows in one step to the size that this much ordinary text needs, rather than in several.
    void expect(size_t characters) {
        const size_t capacity = std::min(std::bit_ceil(characters / 40), max_capacity_);
        const std::unique_lock lock{mutex_, std::try_to_lock};
        if (!lock || capacity <= table_->capacity()) return;
        table_ = table_->copy(capacity);
        current_ = table_.get();
    }

    void replace(const CacheTable& crowded) {
        const std::unique_lock lock{mutex_, std::try_to_lock};
        if (!lock || &crowded != table_.get()) return;
        const size_t capacity = std::min(crowded.capacity() * 4, max_capacity_);
        const bool can_grow = capacity > crowded.capacity() && !crowded.arena_is_full();
        table_ = can_grow ? crowded.copy(capacity) : empty_table();
        current_ = table_.get();
    }

  private:
    static constexpr size_t kFirstCapacity = 1 << 13;

    std::shared_ptr<CacheTable> empty_table() const {
        const size_t capacity = std::clamp<size_t>(max_capacity_, 2, kFirstCapacity);
        return std::make_shared<CacheTable>(capacity,
                                            std::make_shared<CacheTable::Arena>(arena_capacity_));
    }

    size_t max_capacity_, arena_capacity_;
    std::mutex mutex_;
    std::shared_ptr<CacheTable> table_;
    // The same table, to be compared without the mutex.
    std::atomic<const CacheTable*> current_ = nullptr;
};

}  // namespace tokkit
