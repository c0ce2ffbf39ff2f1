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

    std::unique_ptr<Scratch> new_scratch() const override { return std::make_unique<Lattice>(); }

    void encode(std::span<const Word> words, Scratch& scratch, IdLists& out) const override {
        auto& lattice = static_cast<Lattice&>(scratch);
        lattice.codes.clear();
        for (const Word& word : words) {
            u32* end = lattice.codes.room(word.text.size() + 1);
            for_each_char(word.text, [&](u32 code, Text) { *end++ = code; });
            *end++ = kWordEnd;
            lattice.codes.end_at(end);
        }
        const u32 size = lattice.codes.size();
        std::fill_n(lattice.best.reset(size), size, Step{});
        u32 word_start = 0, frontier = 0;
        for (u32 first = 0; first < size; first += kWindow) {
            const u32 last = std::min(size, first + kWindow);
            find_pieces(first, last, lattice);
            for (u32 at = first; at < last; ++at) {
                if (lattice.codes[at] != kWordEnd) {
                    extend(at, lattice.heads[at - first], frontier, lattice);
                } else {
                    append_path(std::exchange(word_start, at + 1), at, lattice, out.ids);
                    out.close();
                }
            }
        }
    }

  private:
    static constexpr u32 kWordEnd = kCodePoints, kWindow = 512;
    static constexpr Sum kLargestSum = 100'000;

    // The best path to a position: its sum, and its last piece.
    struct Step {
        Sum sum = 0;
        u32 id = kNone, start = kNone;
    };
    // A piece that starts at some position, and the next shorter one that does.
    struct Piece {
        Sum score;
        u32 id, end, shorter;
    };
    struct Walk {
        u32 start, node;
    };
    struct Lattice : Scratch {
        Buffer<u32> codes;
        Buffer<Step> best;
        Buffer<Piece> pieces;
        Bytes unknown_run;
        u32 heads[kWindow];
        Trie::Edge edges[kWindow];
    };

    // Walks the trie from all of a window's positions together, a character each round.
    void find_pieces(u32 first, u32 last, Lattice& lattice) const {
        const u32* codes = lattice.codes.data();
        Walk walks[kWindow];
        u32 walking = 0;
        for (u32 at = first; at < last; ++at) {
            walks[walking++] = {at, Trie::kRoot};
            lattice.heads[at - first] = kNone;
        }
        lattice.pieces.clear();
        for (u32 depth = 0; walking; ++depth) {
            const std::span round(walks, std::exchange(walking, 0));
            Piece* const found = lattice.pieces.room(round.size()) - lattice.pieces.size();
            u32 count = lattice.pieces.size();
            for (const Walk walk : round) trie_.prefetch(walk.node, codes[walk.start + depth]);
            for (auto* edge = lattice.edges; const Walk walk : round)
                *edge++ = trie_.step(walk.node, codes[walk.start + depth]);
            for (const auto* next = lattice.edges; const Walk walk : round) {
                const Trie::Edge edge = *next++;
                const u32 head = lattice.heads[walk.start - first], ends = edge.value != kNone;
                found[count] = {0, edge.value, walk.start + depth + 1, head};
                lattice.heads[walk.start - first] = head + (count - head) * ends;
                count += ends;
                walks[walking] = {walk.start, edge.node};
                walking += edge.node != kNone;
            }
            lattice.pieces.end_at(found + count);
        }
        for (Piece& piece : lattice.pieces) piece.score = scores_[piece.id];
    }

    // Offers each piece that starts here to the position where it ends.
    void extend(u32 at, u32 head, u32& frontier, Lattice& lattice) const {
        Step* best = lattice.best.data();
        if (std::is_same_v<Sum, float> && std::abs(best[at].sum) > kLargestSum) {
            const Sum excess = best[at].sum;
            for (u32 i = at; i <= frontier; ++i) best[i].sum -= excess;
            best[at].sum = 0;  // Even if it was infinite.
        }
        u32 shortest_end = kNone;
        const auto offer = [&, so_far = best[at].sum](u32 id, Sum score, u32 end) {
            const Step step{so_far + score, id, at};
            const Step* choices[] = {&best[end], &step};
            best[end] = *choices[(best[end].start == kNone) | (step.sum > best[end].sum)];
            frontier = std::max(frontier, shortest_end = end);
        };
        for (u32 index = head; index != kNone; index = lattice.pieces[index].shorter) {
            const Piece& piece = lattice.pieces[index];
            offer(piece.id, piece.score, piece.end);
        }
        if (shortest_end != at + 1) offer(unknown_, unknown_score_, at + 1);
    }

    void append_path(u32 first, u32 end, Lattice& lattice, Ids& out) const {
        const Step* best = lattice.best.data();
        const size_t word = out.size();
        while (end != first) {
            u32 begin = end;
            while (begin != first && best[begin].id == unknown_) begin = best[begin].start;
            if (begin == end) {
                out.push_back(best[end].id);
                end = best[end].start;
                continue;
            }
            lattice.unknown_run.clear();
            for (u32 at = begin; at < end; ++at)
                append_char(lattice.codes[at], lattice.unknown_run);
            const size_t run = out.size();
            append_unknown(lattice.unknown_run.text(), out);
            std::reverse(out.begin() + run, out.end());
            end = begin;
        }
        std::reverse(out.begin() + word, out.end());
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
