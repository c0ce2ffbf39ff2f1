// Splitting by a pattern, which tokkit.patterns has compiled into two automata: one reads the text
// backwards and leaves a hint at each byte, and one reads the hints forwards and marks where
// matches and gaps begin. Neither ever backs up, so any pattern takes linear time.
#pragma once

#include "simd.hpp"
#include "tables.hpp"

namespace tokkit {

// A transducer from bytes to bytes. An entry is (offset of the next state's row) << 8 | output.
class Transducer {
  public:
    Transducer(std::vector<u32> table, size_t inputs, size_t outputs) : table_(std::move(table)) {
        require(inputs && !table_.empty() && table_.size() >= inputs, "an automaton is empty");
        for (const u32 entry : table_)
            require((entry >> 8) + inputs <= table_.size() && (entry & 0xFF) < outputs,
                    "an automaton leads outside its table");
    }

    // Step is 1 or -1, and `in` and `out` point at the byte that is read first.
    template <int Step>
    void run(const u8* in, u8* out, std::ptrdiff_t size) const {
        u32 state = 0;
        std::ptrdiff_t at = 0;
        for (; size - at >= kLanes * 264; at += kLanes * 264)
            state = run_lanes<Step, 264>(in + at * Step, out + at * Step, state);
        for (; size - at >= kLanes * 20; at += kLanes * 20)
            state = run_lanes<Step, 20>(in + at * Step, out + at * Step, state);
        for (const u32* table = table_.data(); at < size; ++at)
            out[at * Step] = u8(state = table[(state >> 8) + in[at * Step]]);
    }

  private:
    static constexpr int kLanes = 8;

    // One step waits for the last one's load, so run several stretches side by side. All but the
    // first start from a guess. These automata soon forget their past, so each stretch is then
    // redone from the true state only until that agrees with the guess.
    template <int Step, int Length>
    u32 run_lanes(const u8* __restrict in, u8* __restrict out, u32 state) const {
        const u32* __restrict table = table_.data();
        u32 states[kLanes] = {state};
        for (std::ptrdiff_t i = 0; i < Length; ++i) {
#pragma GCC unroll 8
            for (int lane = 0; lane < kLanes; ++lane) {
                const std::ptrdiff_t at = (lane * Length + i) * Step;
                out[at] = u8(states[lane] = table[(states[lane] >> 8) + in[at]]);
            }
        }
        state = states[0];
        for (int lane = 1; lane < kLanes; ++lane) {
            u32 guess = 0;
            for (std::ptrdiff_t i = 0; i < Length && (state ^ guess) >> 8; ++i) {
                const std::ptrdiff_t at = (lane * Length + i) * Step;
                guess = table[(guess >> 8) + in[at]];
                out[at] = u8(state = table[(state >> 8) + in[at]]);
            }
            if (!((state ^ guess) >> 8)) state = states[lane];
        }
        return state;
    }

    std::vector<u32> table_;
};

// A text cut into runs. Run i goes from bounds[i] to bounds[i + 1].
struct Runs {
    enum Mark : u8 { kInside, kMatch, kGap };
    Buffer<u8> marks, hints;
    Buffer<u32> bounds;

    size_t size() const { return bounds.size() - 1; }
    bool is_match(size_t run) const { return marks[bounds[run]] == kMatch; }
};

class Automaton {
  public:
    Automaton(Text symbols, std::vector<u32> backward, std::vector<u32> forward, size_t hints)
        : backward_(std::move(backward), 256, hints), forward_(std::move(forward), hints, 3) {
        require(symbols.size() == kCodePoints, "an automaton lacks symbols");
        for (size_t first = 0; first < kCodePoints; first += kPage) {
            const Text page = symbols.substr(first, kPage);
            if (!symbols_.ends_with(page)) symbols_ += page;
            pages_.push_back(symbols_.size() - kPage);
        }
    }

    // The text must not be empty.
    void find(Text text, Runs& runs) const {
        const size_t size = text.size();
        u8* marks = runs.marks.reset(size);
        u8* hints = runs.hints.reset(size);
        const u8* symbols = classify(text, marks);
        backward_.run<-1>(symbols + size - 1, hints + size - 1, size);
        forward_.run<1>(hints, marks, size);
        std::memset(marks + size, 0, 32);
        u32* end = simd::append_positions(marks, size, runs.bounds.reset(size + 1));
        *end++ = size;
        runs.bounds.end_at(end);
    }

  private:
    static constexpr size_t kPage = 256;

    // A symbol for each byte. ASCII is its own symbol, so most text needs no copy.
    const u8* classify(Text text, u8* symbols) const {
        const size_t size = text.size();
        size_t at = simd::ascii_prefix(text);
        if (at == size) return reinterpret_cast<const u8*>(text.data());
        std::memcpy(symbols, text.data(), size);
        const u32* pages = pages_.data();
        const char* table = symbols_.data();
        while (at < size) {
            const Char c = char_at(&text[at]);
            symbols[at] = table[pages[c.code / kPage] + c.code % kPage];
            symbols[at + 1] = 0x80;
            if (c.size > 2) symbols[at + 2] = symbols[at + c.size - 1] = 0x80;
            at += c.size;
            if (at < size && u8(text[at]) < 0x80) at += simd::ascii_prefix(text.substr(at));
        }
        return symbols;
    }

    std::string symbols_;
    std::vector<u32> pages_;
    Transducer backward_, forward_;
};

// Word i goes from starts[i] to ends[i]. None is empty.
struct Words {
    const u32 *starts, *ends;
    size_t size;
};

class Splitter {
  public:
    enum class Behavior { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };
    struct Scratch {
        Runs runs;
        Buffer<u32> starts, ends;
    };

    Splitter(std::shared_ptr<const Automaton> automaton, Behavior behavior, bool invert)
        : automaton_(std::move(automaton)), behavior_(behavior), invert_(invert) {}

    Words split(Text text, Scratch& scratch) const {
        automaton_->find(text, scratch.runs);
        const u32* bounds = scratch.runs.bounds.data();
        const size_t runs = scratch.runs.size();
        if (behavior_ == Behavior::kIsolated) return {bounds, bounds + 1, runs};

        u32* starts = scratch.starts.reset(runs + 1);
        size_t size = 0;
        if (behavior_ == Behavior::kRemoved) {
            u32* ends = scratch.ends.reset(runs);
            const u8* marks = scratch.runs.marks.data();
            const u8 kept = invert_ ? Runs::kMatch : Runs::kGap;
            for (size_t run = 0; run < runs; ++run) {
                starts[size] = bounds[run], ends[size] = bounds[run + 1];
                size += marks[bounds[run]] == kept;
            }
            return {starts, ends, size};
        }
        for (size_t run = 0; run < runs; ++run) {
            starts[size] = bounds[run];
            size += run == 0 || !joins(scratch.runs.is_match(run - 1) != invert_,
                                       scratch.runs.is_match(run) != invert_);
        }
        starts[size] = text.size();
        return {starts, starts + 1, size};
    }

  private:
    bool joins(bool left_matches, bool right_matches) const {
        if (behavior_ == Behavior::kMergedWithPrevious) return !left_matches && right_matches;
        if (behavior_ == Behavior::kMergedWithNext) return left_matches && !right_matches;
        return left_matches == right_matches;
    }

    std::shared_ptr<const Automaton> automaton_;
    Behavior behavior_;
    bool invert_;
};

}  // namespace tokkit
