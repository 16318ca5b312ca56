// Lends threads to a prediction. Starting a thread takes longer than many predictions do, so the
// process keeps one pool from each prediction to the next. It keeps nothing else.
#pragma once

#include <optional>

#include "threads/pool.h"

namespace deltaprop {

// How many threads a call can use. A short call repays only those that are already awake.
struct WantedThreads {
    int from_sleep, if_awake;
};

class PoolLoan {
public:
    explicit PoolLoan(WantedThreads);
    ~PoolLoan();
    PoolLoan(const PoolLoan&) = delete;

    ThreadPool& pool();
    int threads() const { return threads_; }

private:
    int threads_;
    bool counts_on_awake_ = false;
    std::optional<ThreadPool> own_; // For a lone thread, or if another call has the kept pool.
};

} // namespace deltaprop
