// One text through all stages: added tokens, normalizers, splitters, the word cache and the model.
#pragma once

#include <variant>

#include "added_tokens.hpp"
#include "model.hpp"
#include "rewriters.hpp"

namespace tokkit {

using Step = std::variant<std::shared_ptr<const Rewriter>, std::shared_ptr<const Splitter>>;

class Pipeline {
  public:
    // All the memory that one thread needs. It is kept between calls.
    struct Worker {
        struct StepScratch {
            Rewriter::Scratch rewriter;
            Splitter::Scratch splitter;
        };
        Bytes input;
        Ids ids;
        AddedTokens::Scratch raw_tokens, normalized_tokens;
        std::vector<StepScratch> steps;
        Model::Scratch model;
        size_t longest_input = 0;
    };

    // The first `normalizers` steps run before the normalized tokens are looked for.
    Pipeline(std::shared_ptr<const AddedTokens> raw_tokens,
             std::shared_ptr<const AddedTokens> normalized_tokens, std::vector<Step> steps,
             size_t normalizers, std::shared_ptr<const Model> model, bool tracks_lead,
             size_t cache_size)
        : raw_tokens_(std::move(raw_tokens)),
          normalized_tokens_(std::move(normalized_tokens)),
          steps_(std::move(steps)),
          normalizers_(normalizers),
          model_(std::move(model)),
          tracks_lead_(tracks_lead),
          cache_(cache_size) {
        require(normalizers <= steps_.size(), "a pipeline lacks steps");
        for (size_t step = 0; step < normalizers; ++step)
            require(!splitter(step), "a splitter is among the normalizers");
    }

    std::unique_ptr<Worker> new_worker() const {
        auto worker = std::make_unique<Worker>();
        worker->steps.resize(steps_.size());
        return worker;
    }

    // Appends the ids of a text, or of the part of one that `continues` from a seam.
    void encode(PythonText text, bool continues, bool parse_special, Worker& worker, Ids& out) {
        worker.input.clear();
        text.append_utf8(worker.input);
        const Text input = checked(worker.input.text(), worker);
        const size_t lead = tracks_lead_ && !continues && text.size ? char_size(input[0]) : 0;
        const auto split = [&](Stretch normalized) { run(normalizers_, normalized, worker, out); };
        const auto normalize = [&](Stretch stretch) {
            for (size_t step = 0; step < normalizers_; ++step) rewrite(step, stretch, worker);
            around(normalized_tokens_->find(stretch.text, parse_special, worker.normalized_tokens),
                   stretch, out, split);
        };
        around(raw_tokens_->find(input, parse_special, worker.raw_tokens), {input, lead, continues},
               out, normalize);
    }

    // Appends the ids of what is in `worker.input`, as one finished word.
    void encode_word(Worker& worker, Ids& out) {
        run(steps_.size(), {checked(worker.input.text(), worker)}, worker, out);
    }

  private:
    // Positions are 32 bits wide.
    static Text checked(Text text, Worker& worker) {
        require(text.size() < (1u << 31), "over 2 GB of text has no place where it can be cut");
        worker.longest_input = std::max(worker.longest_input, text.size());
        return text;
    }

    const Splitter* splitter(size_t step) const {
        const auto* found = step < steps_.size() ? std::get_if<1>(&steps_[step]) : nullptr;
        return found ? found->get() : nullptr;
    }

    void rewrite(size_t step, Stretch& stretch, Worker& worker) const {
        if (stretch.text.empty()) return;
        stretch = get<0>(steps_[step])->rewrite(stretch, worker.steps[step].rewriter);
        checked(stretch.text, worker);
    }

    // Appends the tokens, and has `encode` append the text between them.
    template <class Encode>
    static void around(std::span<const AddedTokens::Match> matches, Stretch stretch, Ids& out,
                       Encode encode) {
        size_t at = 0;
        for (const auto& match : matches) {
            if (at < match.begin) encode(stretch.slice(at, match.begin));
            out.push_back(match.id);
            at = match.end;
        }
        if (at < stretch.text.size()) encode(stretch.slice(at, stretch.text.size()));
    }

    // Runs the steps from `step` on, and the model. Words are looked up at the end of each row of
    // splitters, so whatever follows runs only for new words. `remembered` says that the caller
    // will cache the result, which leaves nothing to gain from caching its parts.
    void run(size_t step, Stretch stretch, Worker& worker, Ids& out, bool remembered = false) {
        for (; step < steps_.size() && !splitter(step); ++step) rewrite(step, stretch, worker);
        if (stretch.text.empty()) return;
        if (step == steps_.size()) return model_->encode(stretch.text, cache_, worker.model, out);

        Words words = splitter(step)->split(stretch.text, worker.steps[step].splitter);
        const size_t next = step + 1;
        stretch.continues = false;
        const bool uncached = remembered || splitter(next);
        // A word with a lead may be encoded unlike the same word elsewhere.
        for (; words.size && (uncached || *words.starts < stretch.lead); --words.size)
            run(next, stretch.slice(*words.starts++, *words.ends++), worker, out, remembered);
        if (!words.size) return;

        const size_t max_size = model_->caches_parts() ? Key::kMaxShort : Key::kMaxLong;
        worker.model.cache.append(
            cache_, stretch.text, words, next, max_size, out,
            [&](Text word, Ids& ids) { run(next, {word}, worker, ids, word.size() <= max_size); });
    }

    std::shared_ptr<const AddedTokens> raw_tokens_, normalized_tokens_;
    std::vector<Step> steps_;
    size_t normalizers_;
    std::shared_ptr<const Model> model_;
    bool tracks_lead_;
    WordCache cache_;
};

}  // namespace tokkit
