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
        for (const Word& word : words) {
            const size_t start = out.ids.size();
            if (too_long(word.text) || !append_pieces(word.text, out.ids)) {
                out.ids.truncate(start);
                if (unknown_ != kNone) out.ids.push_back(unknown_);
            }
            out.close();
        }
    }

  private:
    bool too_long(Text word) const {
        return word.size() > max_characters_ &&
               word.size() - std::ranges::count_if(word, is_continuation) > max_characters_;
    }

    bool append_pieces(Text word, Ids& out) const {
        for (u32 node = trie_.root(); !word.empty(); node = continuing_) {
            const auto [id, size] = trie_.longest(word, node);
            if (!size) return false;
            out.push_back(id);
            word.remove_prefix(size);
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

  private:
    Vocabulary vocabulary_;
    u32 unknown_;
};

}  // namespace tokkit
