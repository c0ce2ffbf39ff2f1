// The heart of byte-pair encoding: merge the neighbours of lowest rank, the leftmost on a tie,
// until none can be merged.
#pragma once

#include <functional>

#include "model.hpp"

namespace tokkit {

struct Merge {
    static constexpr u32 kNoRank = (1 << 25) - 1;
    u32 rank = kNoRank, symbol = kNone;
};
using MergeTable = PairTable<Merge>;

// A short word being merged. Each merge leaves two look-ups on their way from memory, so that the
// caller can go on with other words before this one needs them.
class ShortWord {
  public:
    static constexpr u32 kMaxSize = 32;

    // `first_merge(i)` is the merge of symbols i and i + 1.
    template <class FirstMerge>
    void start(std::span<const u32> symbols, FirstMerge first_merge) {
        const u32 size = symbols.size();
        std::fill_n(turns_, kMaxSize, Merge::kNoRank * kMaxSize);
        for (u32 at = 0; at < size; ++at) symbols_[at] = symbols[at];
        for (u32 at = 0; at + 1 < size; ++at) set(at, first_merge(at));
        symbols_[kSpare] = kNone - 1;
        live_ = (u64{1} << size) - 1;
        asked_[0] = asked_[1] = {MergeTable::key(0, kNone), kSpare};
    }

    // Takes in the answers, and chooses the next merge.
    void choose(const MergeTable& table) {
        const Merge answers[] = {table.find(asked_[0].first), table.find(asked_[1].first)};
        u32 best = kNone;
        for (u32 at = 0; at < kMaxSize; ++at) best = std::min(best, turns_[at]);
        for (int i = 0; i < 2; ++i) best = std::min(best, set(asked_[i].second, answers[i]));
        best_ = best;
    }

    bool is_finished() const { return best_ / kMaxSize == Merge::kNoRank; }

    // Makes the chosen merge, and asks about its new neighbours.
    void merge(const MergeTable& table) {
        const u32 at = best_ % kMaxSize;
        const u64 earlier = live_ & ((u64{1} << at) - 1);
        const u64 later = live_ & ~u64{1} << at;
        const u32 absorbed = std::countr_zero(later);
        const u32 next = std::countr_zero((later & (later - 1)) | u64{1} << kSpare);
        const u32 previous = (std::countl_zero(earlier | 1) ^ 63) + (earlier == 0) * kSpare;
        live_ ^= u64{1} << absorbed;
        const u32 symbol = results_[at];
        asked_[0] = {table.key(symbols_[previous], symbol), previous};
        asked_[1] = {table.key(symbol, symbols_[next]), at};
        table.prefetch(asked_[0].first), table.prefetch(asked_[1].first);
        symbols_[at] = symbol;
        turns_[previous] = turns_[at] = turns_[absorbed] = Merge::kNoRank * kMaxSize;
    }

    void append_symbols(Ids& out) const {
        u32* end = out.room(kMaxSize);
        for (u64 live = live_; live; live &= live - 1) *end++ = symbols_[std::countr_zero(live)];
        out.end_at(end);
    }

  private:
    // Stands for the missing neighbour of the first and the last symbol, and merges with nothing.
    static constexpr u32 kSpare = kMaxSize;

    u32 set(u32 at, Merge merge) {
        results_[at] = merge.symbol;
        return turns_[at] = merge.rank * kMaxSize + at % kMaxSize;
    }

    // By position: the rank and position of the merge with the next symbol, and what it gives.
    alignas(32) u32 turns_[kMaxSize + 1];
    u32 results_[kMaxSize + 1], symbols_[kMaxSize + 1];
    // A bit for each position whose symbol is left.
    u64 live_;
    u32 best_;
    std::pair<u64, u32> asked_[2];
};

// Merges all of the words to the end, a round at a time.
inline void merge_together(std::span<ShortWord*> words, const MergeTable& table) {
    while (!words.empty()) {
        for (ShortWord* word : words) word->choose(table);
        size_t left = 0;
        for (ShortWord* word : words) words[left] = word, left += !word->is_finished();
        words = words.first(left);
        for (ShortWord* word : words) word->merge(table);
    }
}

// Merges words of any length in O(n log n): the pairs are in a heap, the symbols in a linked list.
class LongWord {
  public:
    void merge(std::span<u32> symbols, const MergeTable& table, Ids& out) {
        const u32 size = symbols.size();
        u32 *next = next_.reset(size), *previous = previous_.reset(size);
        const auto merge_at = [&](u32 at) {
            return next[at] < size ? table.find(table.key(symbols[at], symbols[next[at]]))
                                   : Merge{};
        };
        const auto enqueue = [&](u32 at) {
            const u32 rank = merge_at(at).rank;
            if (rank == Merge::kNoRank) return;
            queue_.push_back(u64{rank} << 32 | at);
            std::ranges::push_heap(queue_, std::greater{});
        };
        queue_.clear();
        for (u32 at = 0; at < size; ++at) next[at] = at + 1, previous[at] = at - 1, enqueue(at);
        while (!queue_.empty()) {
            std::ranges::pop_heap(queue_, std::greater{});
            const u32 at = u32(queue_.back()), rank = queue_.back() >> 32;
            queue_.pop_back();
            const Merge merge = merge_at(at);
            if (merge.rank != rank) continue;  // One of the two has merged since.
            symbols[at] = merge.symbol;
            next[at] = std::exchange(next[next[at]], kNone);
            if (next[at] < size) previous[next[at]] = at;
            enqueue(at);
            if (at) enqueue(previous[at]);
        }
        for (u32 at = 0; at < size; at = next[at]) out.push_back(symbols[at]);
    }

  private:
    Buffer<u32> next_, previous_;
    std::vector<u64> queue_;
};

}  // namespace tokkit
