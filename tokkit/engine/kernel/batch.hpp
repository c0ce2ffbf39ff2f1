// Many texts, or one long one, as tasks that fit the processor's cache and can go to any thread.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_set>

#include "tables.hpp"

namespace tokkit {

// Finds pairs of characters between which a text can be cut without changing its ids.
class Seams {
  public:
    // tokkit/engine/seams.py proves a pair.
    using Prove = std::function<bool(u32 left, u32 right)>;
    // Without a way to prove any, there are none.
    explicit Seams(Prove prove) : prove_(std::move(prove)) {}

    // A seam at `from` or soon after, or the text's end.
    size_t next(PythonText text, size_t from) {
        if (!prove_) return text.size;
        for (size_t at = from; at < std::min(text.size, from + kNear); ++at)
            if (is_likely(text[at]) && proved_.contains(pair_at(text, at))) return at;
        for (size_t at = from; at < text.size; ++at)
            if (is_likely(text[at]) && is_seam(pair_at(text, at))) return at;
        return text.size;
    }

  private:
    // A proof is slow, so a known seam that is near will do. Some tokenizers have none at all.
    static constexpr size_t kNear = 512, kMostRefusals = 256;

    static bool is_likely(u32 right) {
        return right == ' ' || right == '\n' || right == U'。' || right == U'，';
    }
    static u64 pair_at(PythonText text, size_t at) { return u64{text[at - 1]} << 32 | text[at]; }

    bool is_seam(u64 pair) {
        if (proved_.contains(pair)) return true;
        if (refused_.size() == kMostRefusals || refused_.contains(pair)) return false;
        const bool proved = !is_surrogate(pair >> 32) && prove_(pair >> 32, u32(pair));
        if (proved) refused_.clear();
        (proved ? proved_ : refused_).insert(pair);
        return proved;
    }

    Prove prove_;
    // Refusals are counted since the last new seam.
    std::unordered_set<u64> proved_, refused_;
};

// In characters. A task is long enough to hide the cost of handing it over.
constexpr size_t kTaskSize = 16 << 10;

// An Item is what a text becomes a row of: an id, or a token with its place.
template <class Item>
class Batch {
  public:
    using Items = Buffer<Item>;
    // Appends the items of the part of a text that begins at this character.
    using Encode = std::function<void(PythonText part, size_t begin, size_t thread, Items& out)>;
    // Receives each part's items in order, from one thread at a time, and is told when a text ends.
    using Sink = std::function<void(std::span<const Item> items, bool ends_text)>;

    Batch(std::span<const PythonText> texts, Seams seams, Encode encode, Sink sink)
        : encode_(std::move(encode)), sink_(std::move(sink)) {
        size_t filled = kTaskSize;
        for (const PythonText& text : texts) {
            size_t begin = 0;
            do {
                const size_t end = seams.next(text, begin + kTaskSize);
                if (filled >= kTaskSize)
                    tasks_.emplace_back().first_part = parts_.size(), filled = 0;
                parts_.push_back({text.slice(begin, end), begin, end == text.size});
                tasks_.back().end_part = parts_.size();
                filled += end - begin + 1;
                begin = end;
            } while (begin < text.size);
        }
    }

    // How many threads are worth starting.
    size_t useful_threads() const { return std::max<size_t>(1, tasks_.size() / 4); }

    // Uses so many threads. This one calls `poll` between its tasks, which may throw.
    void run(size_t count, const std::function<void()>& poll) {
        std::vector<std::thread> threads;
        threads.reserve(count);
        try {
            for (size_t thread = 1; thread < count; ++thread)
                threads.emplace_back([this, thread] { work(thread, [] {}); });
        } catch (const std::exception&) {
            // The system has no more threads to give, and those that we have will do.
        }
        work(0, poll);
        for (std::thread& thread : threads) thread.join();
        if (error_) std::rethrow_exception(error_);
    }

  private:
    struct Part {
        PythonText text;
        size_t begin;
        bool ends_text;
        size_t items_end = 0;
    };
    struct Task {
        size_t first_part, end_part;
        // Set from when it is done until it is delivered.
        std::optional<Items> items;
    };

    void work(size_t thread, const std::function<void()>& poll) noexcept {
        try {
            Items items;
            for (size_t index; (index = next_task_++) < tasks_.size(); poll()) {
                Task& task = tasks_[index];
                items.clear();
                for (Part& part : parts(task)) {
                    encode_(part.text, part.begin, thread, items);
                    part.items_end = items.size();
                }
                finish(task, items);
            }
        } catch (...) {
            next_task_ = tasks_.size();
            const std::lock_guard lock(mutex_);
            if (!error_) error_ = std::current_exception();
        }
    }

    // Whoever finds the next task in order done delivers it, so no thread waits for another.
    void finish(Task& finished, Items& items) {
        std::unique_lock lock(mutex_);
        if (spares_.empty()) spares_.emplace_back();
        finished.items = std::move(spares_.back());
        spares_.pop_back();
        std::swap(*finished.items, items);
        if (std::exchange(delivering_, true)) return;
        for (; delivered_ < tasks_.size() && tasks_[delivered_].items; ++delivered_) {
            Task& task = tasks_[delivered_];
            lock.unlock();
            const Item* start = task.items->data();
            for (const Part& part : parts(task)) {
                const Item* end = task.items->data() + part.items_end;
                sink_({std::exchange(start, end), end}, part.ends_text);
            }
            lock.lock();
            spares_.push_back(std::move(*task.items));
        }
        delivering_ = false;
    }

    std::span<Part> parts(const Task& task) {
        return {parts_.data() + task.first_part, parts_.data() + task.end_part};
    }

    Encode encode_;
    Sink sink_;
    std::vector<Part> parts_;
    std::vector<Task> tasks_;
    std::atomic<size_t> next_task_ = 0;

    std::mutex mutex_;
    size_t delivered_ = 0;
    bool delivering_ = false;
    std::vector<Items> spares_;
    std::exception_ptr error_;
};

}  // namespace tokkit
