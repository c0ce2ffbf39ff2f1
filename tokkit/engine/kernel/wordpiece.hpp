// WordPiece, and the model that takes only whole words.
#pragma once

#include "model.hpp"

namespace tokkit {

class WordPiece final : public Model {
  public:
    WordPiece(const Vocabulary& vocabulary, u32 unknown, Text prefix, size_t max_characters)
        : trie_(trie_of(vocabulary)),
          continuing_(trie_.follow(prefix).node),
          unknown_(unknown),
          max_characters_(max_characters) {}

    void encode(std::span<const Word> words, Scratch&, IdLists& out) const override {
        for (const Word& word : words) append(word.text, out, [](Span) {});
    }

    void locate(std::span<const Word> words, Scratch&, IdLists& out, Spans& spans) const override {
        for (const Word& word : words) {
            append(word.text, out, [&](Span span) {
                spans.truncate(out.ids.size() - 1);  // The word may have been given up half way.
                spans.push_back(span);
            });
            spans.truncate(out.ids.size());
        }
    }

  private:
    // Calls `placed(span)` after each id.
    void append(Text word, IdLists& out, auto placed) const {
        const size_t start = out.ids.size();
        if (too_long(word) || !append_pieces(word, out.ids, placed)) {
            out.ids.truncate(start);
            if (unknown_ != kNone) out.ids.push_back(unknown_), placed(Span{0, u32(word.size())});
        }
        out.close();
    }

    bool too_long(Text word) const {
        return word.size() > max_characters_ &&
               word.size() - std::ranges::count_if(word, is_continuation) > max_characters_;
    }

    bool append_pieces(Text word, Ids& out, auto placed) const {
        for (u32 node = trie_.root(), at = 0; at < word.size(); node = continuing_) {
            const auto [id, size] = trie_.longest(word.substr(at), node);
            if (!size) return false;
            out.push_back(id);
            placed(Span{at, u32(at + size)});
            at += size;
        }
        return true;
    }

    Trie trie_;
    u32 continuing_, unknown_;
    size_t max_characters_;
};

class WordLevel final : public Model {
  public:
    WordLevel(Vocabulary vocabulary, u32 unknown)
        : vocabulary_(std::move(vocabulary)), unknown_(unknown) {}

    void encode(std::span<const Word> words, Scratch&, IdLists& out) const override {
        for (const Word& word : words) {
            const u32 id = vocabulary_.find_visible(word.text);
            if (id != kNone || unknown_ != kNone) out.ids.push_back(id != kNone ? id : unknown_);
            out.close();
        }
    }

    void locate(std::span<const Word> words, Scratch& scratch, IdLists& out,
                Spans& spans) const override {
        for (const Word& word : words) {
            encode({&word, 1}, scratch, out);
            if (spans.size() < out.ids.size()) spans.push_back({0, u32(word.text.size())});
        }
    }

  private:
    Vocabulary vocabulary_;
    u32 unknown_;
};

}  // namespace tokkit
