// One text through all stages: added tokens, normalizers, splitters, the word cache and the model.
#pragma once

#include <variant>

#include "added_tokens.hpp"
#include "rewriters.hpp"
#include "word_queue.hpp"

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
        WordQueue queue;
        std::unique_ptr<Model::Scratch> model;
        // The words that the steps after the cache have made, end to end.
        Bytes finished;
        std::vector<size_t> finished_ends;
        std::vector<Word> words;
        IdLists word_ids;
        size_t longest_input = 0;
    };

    // The first `normalizers` steps run before the normalized tokens are looked for. Words are
    // looked up in the cache before step `cached`, so the steps from there on see only new ones.
    Pipeline(std::shared_ptr<const AddedTokens> raw_tokens,
             std::shared_ptr<const AddedTokens> normalized_tokens, std::vector<Step> steps,
             size_t normalizers, size_t cached, std::shared_ptr<const Model> model,
             bool tracks_lead, bool renews_lead, size_t cache_size)
        : raw_tokens_(std::move(raw_tokens)),
          normalized_tokens_(std::move(normalized_tokens)),
          steps_(std::move(steps)),
          normalizers_(normalizers),
          cached_(cached),
          model_(std::move(model)),
          tracks_lead_(tracks_lead),
          renews_lead_(renews_lead),
          cache_(cache_size) {
        require(normalizers <= cached && cached <= steps_.size(), "a pipeline lacks steps");
        for (size_t step = 0; step < normalizers; ++step)
            require(!splitter(step), "a splitter is among the normalizers");
        if (cached_ == steps_.size() && cache_.enabled()) seed_cache();
    }

    std::unique_ptr<Worker> new_worker() const {
        auto worker = std::make_unique<Worker>();
        worker->steps.resize(steps_.size());
        worker->model = model_->new_scratch();
        return worker;
    }

    // Idle workers must not keep an old cache alive. All but the last were brought up to date
    // together, so one of them speaks for the rest.
    void rest(std::span<const std::unique_ptr<Worker>> idle) {
        if (!idle.empty()) idle.back()->queue.follow(cache_);
        for (size_t i = 0; i < idle.size() && idle[i]->queue.follow(cache_);) ++i;
    }

    // Appends the ids of a text, or of the part of one that `continues` from a seam.
    void encode(PythonText text, bool continues, bool parse_special, Worker& worker, Ids& out) {
        worker.input.clear();
        text.append_utf8(worker.input);
        const Text input = measured(worker.input.text(), worker);
        const size_t lead = tracks_lead_ && !continues && text.size ? char_size(input[0]) : 0;
        const auto split = [&](Stretch normalized) { enqueue(normalized, worker, out); };
        const auto normalize = [&](Stretch stretch) {
            const bool renews = renews_lead_ && stretch.lead;
            for (size_t step = 0; step < normalizers_; ++step) rewrite(step, stretch, worker);
            if (renews && !stretch.text.empty()) stretch.lead = char_size(stretch.text[0]);
            around(normalized_tokens_->find(stretch.text, parse_special, worker.normalized_tokens),
                   stretch, worker, out, split);
        };
        around(raw_tokens_->find(input, parse_special, worker.raw_tokens), {input, lead, continues},
               worker, out, normalize);
        flush(worker, out);
    }

    // Appends the ids of what is in `worker.input`, a word that has been through every step.
    void encode_word(Worker& worker, Ids& out) {
        if (!worker.input.size()) return;
        if (!steps_.empty()) {  // The queue would run them again.
            start_finishing(worker);
            worker.finished.append(worker.input.text());
            worker.finished_ends.push_back(worker.finished.size());
            std::memset(worker.finished.end(), 0, 4);  // The word may end inside a character.
            return out.append(encode_finished(worker).between(0, 1));
        }
        enqueue({measured(worker.input.text(), worker)}, worker, out);
        flush(worker, out);
    }

  private:
    // Positions are 32 bits wide, and a worker that has held a long text is not kept.
    static Text measured(Text text, Worker& worker) {
        if (text.size() >= 1u << 31)
            throw std::length_error("over 2 GB of text has no place where it can be cut");
        worker.longest_input = std::max(worker.longest_input, text.size());
        return text;
    }

    // So that the first texts do not meet an empty cache.
    void seed_cache() {
        const std::unique_ptr<Worker> worker = new_worker();
        const auto flush_all = [&] { flush(*worker, worker->ids), worker->ids.clear(); };
        for (const Text word : model_->likely_words()) {
            const u32 bounds[] = {0, u32(word.size())};
            if (word.size() < Model::kLongWord)
                worker->queue.push(word, {bounds, bounds + 1, 1}, nullptr, flush_all);
        }
        flush_all();
    }

    const Splitter* splitter(size_t step) const {
        const auto* found = step < steps_.size() ? std::get_if<1>(&steps_[step]) : nullptr;
        return found ? found->get() : nullptr;
    }

    void rewrite(size_t step, Stretch& stretch, Worker& worker) const {
        if (stretch.text.empty()) return;
        stretch = get<0>(steps_[step])->rewrite(stretch, worker.steps[step].rewriter);
        measured(stretch.text, worker);
    }

    // Appends the tokens, and has `encode` queue the text between them.
    template <class Encode>
    void around(std::span<const AddedTokens::Match> matches, Stretch stretch, Worker& worker,
                Ids& out, Encode encode) {
        size_t at = 0;
        for (const auto& match : matches) {
            if (at < match.begin) encode(stretch.slice(at, match.begin));
            flush(worker, out);
            out.push_back(match.id);
            at = match.end;
        }
        if (at < stretch.text.size()) encode(stretch.slice(at, stretch.text.size()));
    }

    // Runs the steps from `step` up to `end`, and calls `take(stretch, words)` with what they make.
    template <class Take>
    void run(size_t step, size_t end, Stretch stretch, Worker& worker, const Take& take) const {
        for (; step < end && !splitter(step); ++step) rewrite(step, stretch, worker);
        if (stretch.text.empty()) return;
        const u32 whole[] = {0, u32(stretch.text.size())};
        if (step == end) return take(stretch, Words{whole, whole + 1, 1});

        const Words words = splitter(step)->split(stretch.text, worker.steps[step].splitter);
        stretch.continues = false;
        if (step + 1 == end) return take(stretch, words);
        for (size_t i = 0; i < words.size; ++i)
            run(step + 1, end, stretch.slice(words.starts[i], words.ends[i]), worker, take);
    }

    void enqueue(Stretch normalized, Worker& worker, Ids& out) {
        const bool is_last = cached_ == steps_.size();
        run(normalizers_, cached_, normalized, worker, [&](Stretch stretch, Words words) {
            // A later step may treat a word with a lead unlike the same word elsewhere.
            for (; !is_last && words.size && *words.starts < stretch.lead; --words.size) {
                flush(worker, out);
                start_finishing(worker);
                const size_t count = finish(stretch.slice(*words.starts++, *words.ends++), worker);
                out.append(encode_finished(worker).between(0, count));
            }
            worker.queue.push(stretch.text, words, is_last ? model_.get() : nullptr,
                              [&] { flush(worker, out); });
        });
    }

    void flush(Worker& worker, Ids& out) {
        worker.queue.flush(cache_, out, [&](std::span<const Word> words, IdLists& lists) {
            if (cached_ == steps_.size()) return model_->encode(words, *worker.model, lists);
            size_t ends[WordQueue::kCapacity + 1];
            ends[0] = 0;
            start_finishing(worker);
            for (size_t i = 0; i < words.size(); ++i) ends[i + 1] = finish({words[i].text}, worker);
            const IdLists& ids = encode_finished(worker);
            for (size_t i = 0; i < words.size(); ++i) {
                lists.ids.append(ids.between(ends[i], ends[i + 1]));
                lists.close();
            }
        });
    }

    static void start_finishing(Worker& worker) {
        worker.finished.clear();
        worker.finished_ends.clear();
    }

    // Runs a word through the steps after the cache. Returns how many words are now finished.
    size_t finish(Stretch word, Worker& worker) const {
        run(cached_, steps_.size(), word, worker, [&](Stretch stretch, Words words) {
            for (size_t i = 0; i < words.size; ++i) {
                worker.finished.append(stretch.slice(words.starts[i], words.ends[i]).text);
                worker.finished_ends.push_back(worker.finished.size());
            }
        });
        return worker.finished_ends.size();
    }

    const IdLists& encode_finished(Worker& worker) const {
        const Text text = measured(worker.finished.text(), worker);
        worker.words.clear();
        for (size_t begin = 0; const size_t end : worker.finished_ends) {
            worker.words.push_back({text.substr(begin, end - begin)});
            begin = end;
        }
        worker.word_ids.clear();
        model_->encode(worker.words, *worker.model, worker.word_ids);
        return worker.word_ids;
    }

    std::shared_ptr<const AddedTokens> raw_tokens_, normalized_tokens_;
    std::vector<Step> steps_;
    size_t normalizers_, cached_;
    std::shared_ptr<const Model> model_;
    bool tracks_lead_, renews_lead_;
    WordCache cache_;
};

}  // namespace tokkit
