// Words waiting to become ids.
//
// Memory is slow and branches on a word's fate are unpredictable, so words are taken in passes: one
// makes keys, one copies the ids of all that sit in their first place in the cache, one searches
// for the rest, the model gets the new ones together, and a last pass puts all ids in order.
#pragma once

#include "model.hpp"
#include "word_cache.hpp"

namespace tokkit {

class WordQueue {
  public:
    static constexpr size_t kCapacity = 2048;

    // Calls `flush()` whenever the queue is full. `model`, if given, may cut long words into parts.
    template <class Flush>
    void push(Text text, Words words, const Model* model, const Flush& flush) {
        push_each(text, words, 0, flush, [&](Text word) {
            const Words parts = model ? model->parts(word, bounds_) : Words{};
            if (!parts.size) return push_long(word, 0);
            push_each(word, parts, Key::kPart, flush,
                      [&](Text part) { push_long(part, Key::kPart); });
        });
    }

    // Appends the ids of all words. `encode(words, lists)` adds a list for each that is new.
    template <class Encode>
    void flush(WordCache& cache, Ids& out, const Encode& encode) {
        if (!size_) return;
        cache.update(table_);
        CacheTable& table = table_ ? *table_ : nothing();
        const std::span<Hole> holes = copy_hits(table);
        search(table, holes);
        new_ids_.clear();
        if (!new_words_.empty()) encode(std::span<const Word>(new_words_), new_ids_);
        fill(holes, out);
        if (table_ && cache.enabled()) remember(table, cache);
        size_ = 0;
        long_words_.clear();
    }

  private:
    static_assert(Model::kLongWord == Key::kMaxShort + 1);
    static constexpr size_t kLookAhead = 24;

    // A word that the first look missed, and where among the hits its ids belong.
    struct Hole {
        u32 word, position;
        // Its list in `old_ids_`, or in `new_ids_`.
        u32 list;
        bool is_new;
    };

    // Stands in for a cache that is out of reach.
    static CacheTable& nothing() {
        static CacheTable table(2, nullptr);
        return table;
    }

    template <class Flush, class PushLong>
    void push_each(Text text, Words words, u64 flags, const Flush& flush, const PushLong& on_long) {
        for (size_t i = 0; i < words.size;) {
            if (size_ == kCapacity) flush();
            const size_t stop = std::min(words.size, i + kCapacity - size_);
            Key* key = keys_ + size_;
            for (; i < stop && words.ends[i] - words.starts[i] <= Key::kMaxShort; ++i)
                *key++ = Key::of_short(text.data() + words.starts[i],
                                       words.ends[i] - words.starts[i], flags);
            size_ = key - keys_;
            if (i == stop) continue;
            on_long(text.substr(words.starts[i], words.ends[i] - words.starts[i]));
            ++i;
        }
    }

    void push_long(Text word, u64 flags) {
        long_starts_[size_] = long_words_.size();
        keys_[size_++] = Key::of_long(word, flags);
        long_words_.append(word);
    }

    Text word(size_t index) const {
        const Key& key = keys_[index];
        if (key.is_long()) return {long_words_.data() + long_starts_[index], key.size()};
        return {reinterpret_cast<const char*>(&key), key.size()};
    }

    std::span<Hole> copy_hits(const CacheTable& table) {
        using Entry = CacheTable::Entry;
        static constexpr u32 kNoIds[Entry::kInline] = {};
        size_t holes = 0;
        simd::vectorised([this, &table, &holes] {
            Hole* hole = holes_;
            const size_t size = size_;
            const Entry* const entries = table.entries();
            const int shift = table.shift();
            for (size_t i = 0; i < size; ++i) places_[i] = keys_[i].hash() >> shift;
            std::fill_n(places_ + size, kLookAhead, 0);
            for (size_t i = 0; i < kLookAhead; ++i) __builtin_prefetch(entries + places_[i]);
            u32 position = 0;
            for (size_t i = 0; i < size; ++i) {
                __builtin_prefetch(entries + places_[i + kLookAhead]);
                const Entry& entry = entries[places_[i]];
                const u32* choices[] = {kNoIds, entry.ids};
                const u32 count =
                    Entry::copy_inline(choices[entry.holds(keys_[i])], hits_ + position);
                hole->word = i, hole->position = position;
                hole += !count, position += count;
            }
            hit_count_ = position, holes = hole - holes_;
        });
        return {holes_, holes};
    }

    void search(const CacheTable& table, std::span<Hole> holes) {
        old_ids_.clear();
        new_words_.clear();
        new_keys_.clear();
        for (u32 found = 0; Hole& hole : holes) {
            const Key key = keys_[hole.word];
            const Text text = word(hole.word);
            hole.is_new = !table.append(text, key, old_ids_.ids);
            if (!hole.is_new) {
                old_ids_.close();
                hole.list = found++;
                continue;
            }
            // A new word tends to come again soon.
            u32& recent = recent_[key.hash() >> 56];
            if (recent >= new_keys_.size() || new_keys_[recent] != key ||
                (key.is_long() && new_words_[recent].text != text)) {
                recent = new_keys_.size();
                new_keys_.push_back(key);
                new_words_.push_back({text, key.is_part()});
            }
            hole.list = recent;
        }
    }

    void fill(std::span<const Hole> holes, Ids& out) const {
        u32 position = 0;
        for (const Hole& hole : holes) {
            out.append_padded({hits_ + position, hits_ + hole.position});
            out.append_padded(
                (hole.is_new ? new_ids_ : old_ids_).between(hole.list, hole.list + 1));
            position = hole.position;
        }
        out.append({hits_ + position, hits_ + hit_count_});
    }

    void remember(CacheTable& table, WordCache& cache) {
        size_t added = 0;
        for (size_t i = 0; i < new_words_.size(); ++i) {
            if (new_words_[i].text.size() > Key::kMaxLong) continue;
            table.insert(new_words_[i].text, new_keys_[i], new_ids_.between(i, i + 1));
            ++added;
        }
        if (added && table.crowded_after(added)) cache.replace(table);
    }

    // The arrays that hold text or ids have a Buffer's slack.
    Key keys_[kCapacity + Bytes::kSlack / sizeof(Key)];
    size_t size_ = 0;
    Bytes long_words_;
    size_t long_starts_[kCapacity];
    Buffer<u32> bounds_;

    std::shared_ptr<CacheTable> table_;
    u32 places_[kCapacity + kLookAhead];
    u32 hits_[kCapacity * CacheTable::Entry::kInline + Ids::kSlack / sizeof(u32)];
    u32 hit_count_ = 0;
    Hole holes_[kCapacity + 1];

    IdLists old_ids_, new_ids_;
    std::vector<Word> new_words_;
    std::vector<Key> new_keys_;
    u32 recent_[256] = {};
};

}  // namespace tokkit
