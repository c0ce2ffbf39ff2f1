// The steps that rewrite a stretch of text.
#pragma once

#include "local_steps.hpp"
#include "splitter.hpp"

namespace tokkit {

// Some text on its way through the pipeline. A Buffer's slack follows it.
struct Stretch {
    Text text;
    // How many bytes at its start stem from the input's first character, where a step asks.
    size_t lead = 0;
    // It goes on from a seam, so its start is not the start of anything.
    bool continues = false;

    Stretch slice(size_t begin, size_t end) const {
        return {text.substr(begin, end - begin), lead > begin ? std::min(lead, end) - begin : 0,
                continues && begin == 0};
    }
};

// What a chain of local steps makes of one character.
struct Image {
    enum State : u8 { kUnseen, kIsolated, kNeedsContext };
    char bytes[14];
    u8 size;
    State state;
};

class Rewriter {
  public:
    // One thread's memory for one step.
    struct Scratch {
        Bytes out, work[2];
        Runs runs;
        std::vector<std::unique_ptr<Image[]>> images;
    };
    virtual ~Rewriter() = default;
    // The text must not be empty. The result lives until the scratch is used again.
    virtual Stretch rewrite(Stretch stretch, Scratch& scratch) const = 0;
};

class Prepend final : public Rewriter {
  public:
    Prepend(std::string prefix, bool unless_present, bool first_only)
        : prefix_(std::move(prefix)), unless_present_(unless_present), first_only_(first_only) {}

    Stretch rewrite(Stretch stretch, Scratch& scratch) const override {
        if (stretch.continues || (first_only_ && !stretch.lead) ||
            (unless_present_ && stretch.text.starts_with(prefix_)))
            return stretch;
        scratch.out.clear();
        scratch.out.append(prefix_);
        scratch.out.append(stretch.text);
        return {scratch.out.text(), stretch.lead ? stretch.lead + prefix_.size() : 0};
    }

  private:
    std::string prefix_;
    bool unless_present_, first_only_;
};

class Strip final : public Rewriter {
  public:
    Strip(CharSet::Ranges characters, bool left, bool right)
        : characters_(std::move(characters)), left_(left), right_(right) {}

    Stretch rewrite(Stretch stretch, Scratch&) const override {
        const size_t begin = left_ && !stretch.continues ? characters_.leading(stretch.text) : 0;
        const size_t cut = right_ ? characters_.trailing(stretch.text.substr(begin)) : 0;
        return stretch.slice(begin, stretch.text.size() - cut);
    }

  private:
    CharSet characters_;
    bool left_, right_;
};

class Replace final : public Rewriter {
  public:
    Replace(std::shared_ptr<const Automaton> automaton, std::string content)
        : automaton_(std::move(automaton)), content_(std::move(content)) {}

    Stretch rewrite(Stretch stretch, Scratch& scratch) const override {
        const Runs& runs = scratch.runs;
        automaton_->find(stretch.text, scratch.runs);
        scratch.out.clear();
        size_t lead = 0;
        for (size_t run = 0; run < runs.size(); ++run) {
            const Stretch part = stretch.slice(runs.bounds[run], runs.bounds[run + 1]);
            scratch.out.append(runs.is_match(run) ? Text(content_) : part.text);
            // A replacement stems from the last character of its match.
            if (part.lead == part.text.size()) lead = scratch.out.size();
            else if (!runs.is_match(run)) lead += part.lead;
        }
        return {scratch.out.text(), lead, stretch.continues};
    }

  private:
    std::shared_ptr<const Automaton> automaton_;
    std::string content_;
};

// Several local steps in one pass. Nearly every character is rewritten the same wherever it stands,
// so its image is looked up. The others go through the steps with a neighbour on each side.
class LocalChain final : public Rewriter {
  public:
    explicit LocalChain(std::vector<std::shared_ptr<const LocalStep>> steps)
        : steps_(std::move(steps)) {
        require(!steps_.empty(), "a chain has no steps");
        Scratch scratch;
        for (u32 code = 0; code < 0x80; ++code) {
            const Image image = compute_image(code, scratch);
            const bool fits = image.state == Image::kIsolated && image.size <= 3;
            ascii_[code] = fits ? (load<u32>(image.bytes) & 0xFFFFFF) | image.size << 24 : kNone;
            keeps_ascii_ &= fits && image.size == 1 && u32(image.bytes[0]) == code;
        }
    }

    Stretch rewrite(Stretch stretch, Scratch& scratch) const override {
        const Text text = stretch.text;
        if (keeps_ascii_ && simd::ascii_prefix(text) == text.size()) return stretch;
        if (const size_t gone = stretch.lead ? steps_[0]->overlooked(text) : 0)
            stretch.lead = gone + 1;
        while (stretch.lead < text.size() && is_continuation(text[stretch.lead])) ++stretch.lead;
        const size_t lead =
            stretch.lead ? run_steps(text.substr(0, stretch.lead), scratch).size() : 0;

        Bytes& out = scratch.out;
        out.clear();
        for (size_t at = 0; at < text.size();) {
            const size_t stop = std::min(text.size(), at + kBlock);
            at = append_images(text, at, stop, scratch);
            if (at < stop) at = append_in_context(text, at, scratch);
        }
        return {out.text(), std::min(lead, out.size()), stretch.continues};
    }

  private:
    static constexpr size_t kPage = 256, kBlock = 4096;

    // Goes to `stop`, or to the first character that needs its context, and returns the position.
    size_t append_images(Text text, size_t at, size_t stop, Scratch& scratch) const {
        char* out = scratch.out.room((stop - at) * sizeof(Image));
        while (at < stop) {
            if (u8(text[at]) < 0x80 && at + 8 <= stop && append_eight_ascii(&text[at], out)) {
                at += 8;
                continue;
            }
            const Char c = char_at(&text[at]);
            const Image& found = image(c.code, scratch);
            if (found.state != Image::kIsolated) break;
            std::memcpy(out, &found, sizeof found);
            out += found.size, at += c.size;
        }
        scratch.out.end_at(out);
        return at;
    }

    [[gnu::always_inline]] bool append_eight_ascii(const char* text, char*& out) const {
        if (load<u64>(text) & 0x8080808080808080) return false;
        u32 images[8], all = 0;
        for (int i = 0; i < 8; ++i) all |= images[i] = ascii_[u8(text[i])];
        if (all == kNone) return false;
        for (const u32 packed : images)
            std::memcpy(out, &packed, sizeof packed), out += packed >> 24;
        return true;
    }

    // Takes back the character before `at`, and goes on to a place between two isolated ones.
    size_t append_in_context(Text text, size_t at, Scratch& scratch) const {
        size_t begin = at;
        if (at) {
            const Char before = char_before(&text[at]);
            begin -= before.size;
            scratch.out.truncate(scratch.out.size() - image(before.code, scratch).size);
        }
        for (bool after_isolated = false; at < text.size();) {
            const Char c = char_at(&text[at]);
            const bool isolated = image(c.code, scratch).state == Image::kIsolated;
            if (after_isolated && isolated) break;
            after_isolated = isolated, at += c.size;
        }
        scratch.out.append(run_steps(text.substr(begin, at - begin), scratch));
        return at;
    }

    [[gnu::always_inline]] const Image& image(u32 code, Scratch& scratch) const {
        const Image* page =
            code / kPage < scratch.images.size() ? scratch.images[code / kPage].get() : nullptr;
        if (page && page[code % kPage].state != Image::kUnseen) [[likely]]
            return page[code % kPage];
        return new_image(code, scratch);
    }

    [[gnu::noinline]] const Image& new_image(u32 code, Scratch& scratch) const {
        if (code / kPage >= scratch.images.size()) scratch.images.resize(code / kPage + 1);
        auto& page = scratch.images[code / kPage];
        if (!page) page = std::make_unique<Image[]>(kPage);
        return page[code % kPage] = compute_image(code, scratch);
    }

    Image compute_image(u32 code, Scratch& scratch) const {
        char bytes[4];
        bool isolated = true;
        const Text text = run_steps({bytes, write_char(code, bytes)}, scratch, &isolated);
        Image image{{}, 0, Image::kNeedsContext};
        if (isolated && text.size() <= sizeof image.bytes) {
            std::ranges::copy(text, image.bytes);
            image.size = text.size(), image.state = Image::kIsolated;
        }
        return image;
    }

    Text run_steps(Text text, Scratch& scratch, bool* isolated = nullptr) const {
        for (size_t i = 0; i < steps_.size(); ++i) {
            if (isolated) *isolated &= steps_[i]->isolated(text);
            Bytes& out = scratch.work[i % 2];
            out.clear();
            steps_[i]->append(text, out);
            text = out.text();
        }
        return text;
    }

    std::vector<std::shared_ptr<const LocalStep>> steps_;
    // Up to three bytes and, above them, their number.
    u32 ascii_[0x80];
    bool keeps_ascii_ = true;
};

}  // namespace tokkit
