// The thread pool. Each trainer has its own, and predictions borrow one through loan.h.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "interface.h"

namespace deltaprop {

using Clock = std::chrono::steady_clock;

// How long an idle helper spins before it sleeps. That bridges the shuffle and the bookkeeping
// between two short epochs, or the caller's own work between two predictions.
constexpr std::chrono::microseconds between_jobs{600};

class ThreadPool {
public:
    explicit ThreadPool(int most);
    ~ThreadPool();

    int most() const { return most_; }

    // Calls work(task, thread) once for every task and returns when all are done. Each thread
    // starts on its own share, which keeps its cache warm, and then takes from slower threads.
    template <class Work> void share(int threads, Index tasks, const Work& work) {
        if (threads == 1) {
            for (Index task = 0; task < tasks; ++task) work(task, 0);
            return;
        }
        dispatch(threads, tasks, &work, [](const void* erased, Index task, int thread) {
            (*static_cast<const Work*>(erased))(task, thread);
        });
    }

    // Shares 0 to `count` as up to `parts` calls of work(begin, end, thread), cut at whole grains.
    template <class Work>
    void cover(int threads, Index count, Index parts, Index grain, const Work& work) {
        if (threads == 1) return work(Index(0), count, 0);
        const Index each = ((count - 1) / (parts * grain) + 1) * grain;
        const Index tasks = (count - 1) / each + 1;
        share(int(std::min<Index>(threads, tasks)), tasks, [&](Index task, int thread) {
            work(task * each, std::min((task + 1) * each, count), thread);
        });
    }

    // Calls work(round, side) for sides 0 and 1 of every round, on two threads. A round starts when
    // both sides of the one before are done. That takes one message, where `share` takes several.
    void in_step(Index rounds, const std::function<void(Index, int)>& work);

    // A forked child has none of the parent's threads. Call this before the first `share`.
    void notice_fork();

    // Whether a helper has missed its turn or held up the caller, since this was last asked.
    bool take_lateness() { return std::exchange(late_, false); }

private:
    using Call = void (*)(const void*, Index, int);
    struct Workers;
    void dispatch(int threads, Index tasks, const void* work, Call);

    int most_;
    bool late_ = false;
    std::unique_ptr<Workers> workers_; // Started when first needed.
};

} // namespace deltaprop
