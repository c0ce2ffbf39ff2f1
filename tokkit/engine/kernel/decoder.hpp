// Ids to bytes, by the table of tokkit/decoding/table.py.
#pragma once

#include "tables.hpp"

namespace tokkit {

class Decoder {
  public:
    // Gives the next id its bytes inside a text, its bytes at the start of one, and its flags.
    void add(Text inner, Text initial, u8 flags) {
        Entry entry{{}, 0, flags};
        if (inner.size() <= sizeof entry.bytes) {
            std::ranges::copy(inner, entry.bytes);
            entry.size = inner.size();
        } else {
            entry.flags |= kLong;
        }
        entries_.push_back(entry);
        for (const Text text : {entry.flags & kLong ? inner : Text(), initial}) {
            texts_ += text;
            ends_.push_back(texts_.size());
        }
    }

    // False if an id, which `id_at(index)` gives, is outside the vocabulary.
    template <class IdAt>
    bool decode(size_t count, IdAt id_at, bool skip_special, Bytes& out) const {
        const u8 skipped = skip_special ? kSpecial : 0, unusual = skipped | kRestarts | kLong;
        const Entry* const entries = entries_.data();
        const size_t size = entries_.size();
        bool at_start = true;
        for (size_t index = 0; index < count;) {
            const size_t stop = at_start ? index : std::min(count, index + kBlock);
            char* end = out.room((stop - index) * sizeof(Entry));
            for (; index < stop; ++index) {
                const size_t id = id_at(index);
                if (id >= size || entries[id].flags & unusual) break;
                std::memcpy(end, &entries[id], sizeof(Entry));
                end += entries[id].size;
            }
            out.end_at(end);
            if (index == count) break;

            const size_t id = id_at(index++);
            if (id >= size) return false;
            const Entry& entry = entries[id];
            if (!(entry.flags & skipped))
                out.append(at_start              ? text(id * 2 + 1)
                           : entry.flags & kLong ? text(id * 2)
                                                 : Text(entry.bytes, entry.size));
            at_start =
                entry.flags & kRestarts || (at_start && entry.flags & (kKeepsStart | skipped));
        }
        return true;
    }

  private:
    enum Flag : u8 { kSpecial = 1, kKeepsStart = 2, kRestarts = 4, kLong = 8 };
    static constexpr size_t kBlock = 4096;

    // Copied whole, whatever its size: the next one overwrites the excess.
    struct Entry {
        char bytes[14];
        u8 size, flags;
    };

    Text text(size_t index) const {
        return Text(texts_).substr(ends_[index], ends_[index + 1] - ends_[index]);
    }

    Buffer<Entry> entries_;
    // For each id: its inner bytes if they are long, and its initial bytes.
    std::string texts_;
    std::vector<size_t> ends_{0};
};

}  // namespace tokkit
