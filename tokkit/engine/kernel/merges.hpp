// The heart of byte-pair encoding: merge the neighbours of lowest rank, the leftmost on a tie,
// until none can be merged.
#pragma once

#include <functional>

#include "model.hpp"

namespace tokkit {

class Merges {
  public:
    static constexpr u32 kMaxRank = (1 << 25) - 2;
    struct Merge {
        u32 rank = kMaxRank + 1, symbol = kNone;
    };

    explicit Merges(size_t expected) : table_(expected), filter_(expected) {}

    void add(u32 left, u32 right, Merge merge, bool overwrite) {
        require(merge.rank <= kMaxRank, "too many merges");
        const u64 key = table_.key(left, right);
        Merge& stored = table_.emplace(key, merge);
        if (overwrite) stored = merge;
        filter_.insert(hash_of(key));
    }

    // Most pairs do not merge, and the filter says so from the processor's cache.
    Merge find(u32 left, u32 right) const {
        const u64 key = table_.key(left, right);
        const Merge* merge = filter_.may_have(hash_of(key)) ? table_.find(key) : nullptr;
        return merge ? *merge : Merge{};
    }

    // Merges in place and returns the new size. `first_merge(i)` is `find` of symbols i and i + 1.
    template <class FirstMerge>
    size_t apply(std::span<u32> symbols, FirstMerge first_merge, Model::Scratch& scratch) const {
        if (symbols.size() < 2) return symbols.size();
        if (symbols.size() <= kShort) return apply_short(symbols, first_merge);
        return apply_long(symbols, first_merge, scratch);
    }

  private:
    static constexpr size_t kShort = 64;

    // Scans for the best pair each time. A bit for each position says which symbols are left.
    template <class FirstMerge>
    size_t apply_short(std::span<u32> symbols, FirstMerge first_merge) const {
        const u32 size = symbols.size();
        u32 turns[kShort], results[kShort];
        const auto set = [&](u32 at, Merge merge) {
            turns[at] = merge.rank * kShort + at, results[at] = merge.symbol;
        };
        for (u32 at = 0; at + 1 < size; ++at) set(at, first_merge(at));

        u64 live = ~u64{0} >> (kShort - size);
        while (true) {
            u32 best = turns[0];
            for (u32 at = 1; at + 1 < size; ++at) best = std::min(best, turns[at]);
            if (best / kShort > kMaxRank) break;
            const u32 at = best % kShort;
            const u64 earlier = live & ((u64{1} << at) - 1);
            u64 later = live & ~u64{1} << at;
            const u32 absorbed = std::countr_zero(later);
            live ^= u64{1} << absorbed, later &= later - 1;
            const u32 symbol = symbols[at] = results[at];
            set(absorbed, {});
            set(at, later ? find(symbol, symbols[std::countr_zero(later)]) : Merge{});
            if (earlier) {
                const u32 previous = std::bit_width(earlier) - 1;
                set(previous, find(symbols[previous], symbol));
            }
        }
        size_t kept = 0;
        for (; live; live &= live - 1) symbols[kept++] = symbols[std::countr_zero(live)];
        return kept;
    }

    // Keeps the pairs in a heap and the symbols in a linked list.
    template <class FirstMerge>
    size_t apply_long(std::span<u32> symbols, FirstMerge first_merge,
                      Model::Scratch& scratch) const {
        const u32 size = symbols.size();
        u32* next = scratch.links.reset(size_t{size} * 2);
        u32* previous = next + size;
        std::vector<u64>& queue = scratch.queue;
        queue.clear();
        const auto enqueue = [&](u32 at, Merge merge) {
            if (merge.rank > kMaxRank) return;
            queue.push_back(u64{merge.rank} << 32 | at);
            std::ranges::push_heap(queue, std::greater{});
        };
        for (u32 at = 0; at < size; ++at) {
            next[at] = at + 1, previous[at] = at - 1;
            if (at + 1 < size) enqueue(at, first_merge(at));
        }
        while (!queue.empty()) {
            std::ranges::pop_heap(queue, std::greater{});
            const u32 at = u32(queue.back()), rank = queue.back() >> 32, absorbed = next[at];
            queue.pop_back();
            if (absorbed >= size) continue;
            const Merge merge = find(symbols[at], symbols[absorbed]);
            if (merge.rank != rank) continue;  // One of the two has merged since.
            symbols[at] = merge.symbol;
            next[at] = std::exchange(next[absorbed], kNone);
            if (next[at] < size) {
                previous[next[at]] = at;
                enqueue(at, find(merge.symbol, symbols[next[at]]));
            }
            if (at) enqueue(previous[at], find(symbols[previous[at]], merge.symbol));
        }
        size_t kept = 0;
        for (u32 at = 0; at < size; at = next[at]) symbols[kept++] = symbols[at];
        return kept;
    }

    PairTable<Merge> table_;
    Filter filter_;
};

}  // namespace tokkit
