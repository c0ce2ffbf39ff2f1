// Leaving the spaces at a token's ends out of its offsets, as Spec.trim_offsets asks.
#pragma once

#include <vector>

#include "origins.hpp"

namespace tokkit {

// How many spaces a token's spelling begins and ends with, and whether it has nothing else.
struct Margins {
    static constexpr u32 kByteLevelSpace = kAlphabet[' '];
    u32 leading = 0, trailing = 0;
    bool blank = true;

    explicit Margins(Text spelling) {
        for_each_char(spelling, [&](u32 code, Text) {
            const bool is_space = is_white_space(code) || code == kByteLevelSpace;
            blank &= is_space, leading += blank, trailing = is_space ? trailing + 1 : 0;
        });
    }
};

struct Trimming {
    // By id.
    std::vector<Margins> pieces;
    // One space stays in the first token of a text.
    bool except_prefix;
    // The unknown token of a Unigram model, whose margins are those of the text it stands for.
    u32 spelt_by_text;

    // `text` begins at character `base` of the input, and `span` counts from there. A space that a
    // step has inserted stems from the character beside it, which stays in.
    Span trimmed(Span span, Margins margins, bool is_first, PythonText text, u32 base) const {
        const auto may_go = [&](u32 code) {
            return is_white_space(code) || (margins.blank && code != Margins::kByteLevelSpace);
        };
        auto [start, end] = span;
        if (except_prefix && (is_first || base + start == 0) && margins.leading == 1)
            margins.leading = 0;
        // `tokenizers` does not trim an end that would move to before the start of the text.
        if (margins.trailing > base + end) margins.trailing = 0;
        while (margins.leading-- && start < end && may_go(text[start])) ++start;
        while (margins.trailing-- && start < end && may_go(text[end - 1])) --end;
        return {start, end};
    }
};

}  // namespace tokkit
