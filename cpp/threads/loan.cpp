#include "threads/loan.h"

#include <atomic>
#include <chrono>
#include <optional>

#include "threads/pool.h"

namespace deltaprop {
namespace {

// A helper wakes well within this time, unless other work has its core.
constexpr std::chrono::milliseconds longest_absence{2};
// Short calls then leave the other cores alone for this long, so that trying them costs little.
constexpr std::chrono::milliseconds rest_from_busy_cores{100};

struct Kept {
    std::atomic<bool> lent{false}; // Only the borrower touches the other members.
    std::optional<ThreadPool> pool;
    Clock::time_point last_return, last_help, end_of_rest;
};

// It is never destroyed, because another thread may still be predicting when the process exits.
Kept& kept = *new Kept;

} // namespace

PoolLoan::PoolLoan(WantedThreads wanted) : threads_(wanted.from_sleep) {
    if (wanted.if_awake == 1 || kept.lent.exchange(true)) {
        own_.emplace(threads_);
        return;
    }
    // A call that closely follows another is probably one of many. They keep the helpers awake.
    const Clock::time_point now = Clock::now();
    counts_on_awake_ = wanted.if_awake > threads_ && now - kept.last_return < between_jobs &&
                       now > kept.end_of_rest;
    if (counts_on_awake_) threads_ = wanted.if_awake;
    if (!kept.pool || kept.pool->most() < threads_) kept.pool.emplace(threads_);
    kept.pool->notice_fork();
}

PoolLoan::~PoolLoan() {
    if (own_) return;
    const Clock::time_point now = kept.last_return = Clock::now();
    if (!kept.pool->take_lateness() || !counts_on_awake_) kept.last_help = now;
    else if (now - kept.last_help > longest_absence) kept.end_of_rest = now + rest_from_busy_cores;
    kept.lent = false;
}

ThreadPool& PoolLoan::pool() { return own_ ? *own_ : *kept.pool; }

} // namespace deltaprop
