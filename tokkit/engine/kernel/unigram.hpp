// The Unigram model: the Viterbi path through a word's pieces.
#pragma once

#include <cmath>

#include "model.hpp"

namespace tokkit {

// Sum is the type in which scores are added up. Its rounding decides near-ties.
template <class Sum>
class Unigram final : public Model {
  public:
    Unigram(const Vocabulary& vocabulary, const std::vector<double>& scores, u32 unknown,
            double unknown_score, bool byte_fallback)
        : trie_(trie_of(vocabulary)),
          scores_(scores.begin(), scores.end()),
          bytes_(vocabulary, byte_fallback),
          unknown_(unknown),
          unknown_score_(unknown_score) {
        require(scores.size() == vocabulary.size(), "each piece needs a score");
    }

    void encode(Text word, WordCache&, Scratch& scratch, Ids& out) const override {
        // For each position, the best path to it: its sum, and its last piece's id and start.
        double* sums = scratch.sums.reset(word.size() + 1);
        u32* ids = scratch.symbols.reset(word.size() + 1);
        u32* starts = scratch.links.reset(word.size() + 1);
        std::fill_n(starts, word.size() + 1, kNone);
        sums[0] = 0;

        for (size_t at = 0, frontier = 0; at < word.size();) {
            if (std::is_same_v<Sum, float> && std::abs(sums[at]) > kLargestSum) {
                const Sum excess = sums[at];
                for (size_t i = at; i <= frontier; ++i)
                    if (starts[i] != kNone) sums[i] = Sum(sums[i]) - excess;
            }
            const Sum so_far = sums[at];
            const auto offer = [&](u32 id, Sum score, size_t end) {
                const Sum sum = so_far + score;
                if (starts[end] == kNone || sum > sums[end])
                    sums[end] = sum, ids[end] = id, starts[end] = at;
                frontier = std::max(frontier, end);
            };
            const size_t next = at + char_size(word[at]);
            bool known = false;
            trie_.prefixes(word.substr(at), Trie::kRoot, [&](u32 id, size_t size) {
                offer(id, scores_[id], at + size);
                known |= at + size == next;
            });
            if (!known) offer(unknown_, unknown_score_, next);
            at = next;
        }
        append_path(word, ids, starts, out);
    }

  private:
    static constexpr double kLargestSum = 100'000;

    void append_path(Text word, const u32* ids, const u32* starts, Ids& out) const {
        const size_t first = out.size();
        for (size_t end = word.size(); end;) {
            size_t begin = end;
            while (begin && ids[begin] == unknown_) begin = starts[begin];
            if (begin == end) {
                out.push_back(ids[end]);
                end = starts[end];
                continue;
            }
            const size_t run = out.size();
            append_unknown(word.substr(begin, end - begin), out);
            std::reverse(out.begin() + run, out.end());
            end = begin;
        }
        std::reverse(out.begin() + first, out.end());
    }

    void append_unknown(Text run, Ids& out) const {
        if (const u32 id = trie_.find(run); id != kNone) return out.push_back(id);
        if (!bytes_.append(run, out) && unknown_ != kNone) out.push_back(unknown_);
    }

    Trie trie_;
    std::vector<Sum> scores_;
    BytePieces bytes_;
    u32 unknown_;
    Sum unknown_score_;
};

}  // namespace tokkit
