// Cuts a long word between two characters that no piece has side by side. No merge can cross such
// a place, so each segment can be merged, and cached, on its own. This gives words to Chinese
// sentences and to tokenizers that have no splitter.
#pragma once

#include "model.hpp"

namespace tokkit {

class Segmenter {
  public:
    // With `raw_bytes`, pieces are any bytes and may hold parts of characters.
    Segmenter(const Vocabulary& vocabulary, bool raw_bytes) {
        std::vector<u64> pairs;
        for (u32 id = 0; id < vocabulary.size(); ++id) {
            if (vocabulary.hidden(id)) continue;
            const Text piece = vocabulary.piece(id);
            for (size_t begin = 0, at = 1; at < piece.size(); ++at) {
                if (is_continuation(piece[at])) continue;
                const u8 last = piece[at - 1], first = piece[at];
                const bool whole = !raw_bytes || (is_char(piece.substr(begin, at - begin)) &&
                                                  is_char(piece.substr(at, char_size(first))));
                if (whole && (last | first) >= 0x80)
                    pairs.push_back(hash(char_at(&piece[begin]).code, char_at(&piece[at]).code));
                else bytes_[last][first] = true;
                begin = at;
            }
        }
        std::ranges::sort(pairs);
        pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());
        pairs_ = Filter(pairs.size() * 2);
        for (const u64 pair : pairs) pairs_.insert(pair);
    }

    // Forbids cuts next to each character of which `is_sticky` holds.
    void stick(auto is_sticky) {
        sticky_.resize(kPlane + 1, true);
        for (u32 code = 0; code < kPlane; ++code) sticky_[code] = is_sticky(code);
        for (u32 code = 0; code < 0x80; ++code)
            for (u32 other = 0; other < 256 && sticky_[code]; ++other)
                bytes_[code][other] = bytes_[other][code] = true;
    }

    bool separates(u32 left, u32 right) const {
        char bytes[8];
        const char* second = write_char(left, bytes);
        write_char(right, bytes + (second - bytes));
        return !bytes_[u8(second[-1])][u8(*second)] &&
               !((left | right) >= 0x80 && joins(left, right));
    }

    Words segments(Text word, Buffer<u32>& bounds) const {
        u32* const first = bounds.reset(word.size() + 1);
        u32* end = first;
        *end++ = 0;
        const char* const text = word.data();
        Char left = char_at(text);
        for (size_t at = left.size; at < word.size(); at += left.size) {
            const Char right = char_at(text + at);
            bool joined = bytes_[u8(text[at - 1])][u8(text[at])];
            if ((left.code | right.code) >= 0x80) joined |= joins(left.code, right.code);
            *end = at, end += !joined;
            left = right;
        }
        *end = word.size();
        return {first, first + 1, size_t(end - first)};
    }

  private:
    static constexpr u32 kPlane = 0x10000;

    static u64 hash(u32 left, u32 right) { return hash_of(u64{left} << 21 | right); }

    static bool is_char(Text bytes) {
        return !is_continuation(bytes[0]) && bytes.size() == char_size(bytes[0]) &&
               bytes.size() <= 4;
    }

    [[gnu::always_inline]] bool joins(u32 left, u32 right) const {
        const bool sticks = !sticky_.empty() &&
                            (sticky_[std::min(left, kPlane)] || sticky_[std::min(right, kPlane)]);
        return sticks | pairs_.may_have(hash(left, right));
    }

    // By the two bytes that meet: for ASCII, and for pieces with part of a character.
    std::array<std::array<bool, 256>, 256> bytes_{};
    // By the two characters, for the rest.
    Filter pairs_{0};
    std::vector<bool> sticky_;
};

}  // namespace tokkit
