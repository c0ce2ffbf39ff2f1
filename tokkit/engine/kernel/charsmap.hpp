// SentencePiece's precompiled character map, and the two ways in which it is applied.
#pragma once

#include "graphemes.hpp"
#include "rewriters.hpp"
#include "trie.hpp"

namespace tokkit {

// A darts-clone double array from keys to offsets in a string of NUL-ended replacements. It comes
// from a file, so no step of a search is trusted.
class Charsmap {
  public:
    Charsmap(std::vector<u32> units, std::string replacements)
        : units_(std::move(units)), replacements_(std::move(replacements)) {}

    struct Found {
        size_t size = 0;
        Text replacement;
    };

    // The longest key that begins the text, or the shortest.
    Found find(Text text, bool longest) const {
        Found found;
        if (units_.empty()) return found;
        size_t node = offset(units_[0]);
        for (size_t at = 0; at < std::min(text.size(), kLongestKey) && text[at];) {
            node ^= u8(text[at]);
            if (node >= units_.size() || label(units_[node]) != u8(text[at])) break;
            const bool has_value = units_[node] >> 8 & 1;
            node ^= offset(units_[node]), ++at;
            if (!has_value || (at < text.size() && is_continuation(text[at]))) continue;
            found = {at, replacement(node)};
            if (!longest) break;
        }
        return found;
    }

  private:
    // A loop in the array would make a search as long as the text.
    static constexpr size_t kLongestKey = 256;

    static u32 offset(u32 unit) { return (unit >> 10) << ((unit & 0x200) >> 6); }
    static u32 label(u32 unit) { return unit & 0x800000FF; }

    Text replacement(size_t node) const {
        const size_t start = node < units_.size() ? units_[node] & 0x7FFFFFFF : kNone;
        require(start < replacements_.size() && !is_continuation(replacements_[start]),
                "the precompiled character map is corrupt");
        return replacements_.c_str() + start;
    }

    std::vector<u32> units_;
    std::string replacements_;
};

// Lines a character map's replacements up with the text, as `tokenizers` does. Old and new
// characters pair off in order, and the last of each takes up the rest.
class CharsmapAligner {
  public:
    CharsmapAligner(Text text, Aligner aligner) : text_(text), aligner_(aligner) {}

    void keep(size_t size) {
        aligner_.keep(at_, at_ + size);
        at_ += size, added_ = 0;
    }

    void replace(size_t size, Text replacement) {
        const size_t end = at_ + size;
        // A character that is added just before a deleted one takes its place too.
        for (size_t i = 1; replacement.empty() && i <= added_; ++i)
            aligner_.out[aligner_.out.size() - i].end = aligner_.old[end - 1].end;
        added_ = 0;
        bool is_added = false;
        for_each_char(replacement, [&](u32, Text bytes) {
            const size_t next = at_ + char_size(text_[at_]);
            const bool is_last =
                bytes.data() + bytes.size() == replacement.data() + replacement.size();
            aligner_.add(bytes.size(), at_, is_last ? end : next);
            added_ = is_added ? bytes.size() : 0;
            if (next < end) at_ = next;
            else is_added = true;
        });
        at_ = end;
    }

  private:
    Text text_;
    Aligner aligner_;
    // How far the old text is done, and the size of the last new character if it had no old one.
    size_t at_ = 0, added_ = 0;
};

class LongestCharsmap final : public Rewriter {
  public:
    LongestCharsmap(Charsmap map, const std::vector<std::string>& keep)
        : map_(std::move(map)), keeps_(!keep.empty()) {
        std::vector<Trie::Item> items;
        for (const std::string& text : keep)
            if (!text.empty()) items.push_back({text, 0});
        keep_ = Trie(std::move(items));
    }

    Stretch rewrite(Stretch stretch, Scratch& scratch) const override {
        scratch.out.clear();
        size_t lead = 0;
        for (size_t at = 0; at < stretch.text.size();) {
            const auto [size, replacement] = next(stretch.text.substr(at));
            scratch.out.append(replacement);
            if (at < stretch.lead || (stretch.lead && !lead)) lead = scratch.out.size();
            at += size;
        }
        return {scratch.out.text(), lead, stretch.continues};
    }

    void align(Stretch stretch, Scratch&, Aligner aligner) const override {
        CharsmapAligner lined_up(stretch.text, aligner);
        for (Text rest = stretch.text; !rest.empty();) {
            const auto [size, replacement] = next(rest);
            if (replacement.data() == rest.data()) lined_up.keep(size);
            else lined_up.replace(size, replacement);
            rest.remove_prefix(size);
        }
    }

  private:
    // What stays as it is has itself for its replacement.
    Charsmap::Found next(Text rest) const {
        const size_t kept = keeps_ ? keep_.longest(rest).size : 0;
        if (const auto found = kept ? Charsmap::Found{} : map_.find(rest, true); found.size)
            return found;
        const size_t size = kept ? kept : char_size(rest[0]);
        return {size, rest.substr(0, size)};
    }

    Charsmap map_;
    Trie keep_;
    bool keeps_;
};

class GraphemeCharsmap final : public LocalStep {
  public:
    GraphemeCharsmap(Charsmap map, std::vector<Graphemes::Range> classes)
        : map_(std::move(map)), graphemes_(std::move(classes)) {}

    void append(Text text, Bytes& out, std::optional<Aligner> aligner = {}) const override {
        std::optional<CharsmapAligner> lined_up;
        if (aligner) lined_up.emplace(text, *aligner);
        const auto replace = [&](Text part) {
            const auto [size, replacement] = map_.find(part, false);
            if (size) out.append(replacement);
            if (size && lined_up) lined_up->replace(part.size(), replacement);
            return size > 0;
        };
        while (!text.empty()) {
            const Text cluster = text.substr(0, graphemes_.first(text));
            text.remove_prefix(cluster.size());
            if (cluster.size() < 6 && replace(cluster)) continue;
            for_each_char(cluster, [&](u32, Text bytes) {
                if (replace(bytes)) return;
                out.append(bytes);
                if (lined_up) lined_up->keep(bytes.size());
            });
        }
    }

    bool isolated(Text text) const override {
        return !text.empty() && graphemes_.solitary(char_at(text.data()).code) &&
               graphemes_.solitary(char_before(text.data() + text.size()).code);
    }

    size_t deleted_prefix(Text text) const override {
        size_t gone = 0;
        for (Bytes out; gone < text.size(); gone += char_size(text[gone])) {
            append(text.substr(gone, char_size(text[gone])), out);
            if (out.size()) break;
        }
        return gone;
    }

  private:
    Charsmap map_;
    Graphemes graphemes_;
};

}  // namespace tokkit
