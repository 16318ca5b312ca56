#include "threads/pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "threads/system.h"

namespace deltaprop {
namespace {

// Long enough to bridge the wait within a step, short enough to waste little of a busy core.
constexpr std::chrono::microseconds within_a_step{200};
// A helper that has slept this long ends, so that an idle process holds no threads of ours.
constexpr std::chrono::seconds longest_sleep{1};

// A counter that one thread waits on: it spins briefly, then sleeps.
class alignas(128) Signal {
public:
    void post() {
        ++count_;
        if (asleep_) {
            std::lock_guard lock(mutex_);
            wake_.notify_one();
        }
    }

    // Whether the count reaches `least` within the time for spinning.
    bool spin_for(std::uint64_t least, Clock::duration spin_time = within_a_step) const {
        Clock::time_point deadline;
        for (unsigned spins = 1; count_ < least; ++spins) {
            pause_spinning();
            if (spins == 64) deadline = Clock::now() + spin_time;
            if (spins % 64 == 0 && Clock::now() > deadline) return false;
        }
        return true;
    }

    // Whether it does so within the time for sleeping.
    bool sleep_for(std::uint64_t least) {
        std::unique_lock lock(mutex_);
        asleep_ = true;
        const bool reached = wake_.wait_for(lock, longest_sleep, [&] { return count_ >= least; });
        asleep_ = false;
        return reached;
    }

    void sleep_until(std::uint64_t least) {
        while (!sleep_for(least)) {
        }
    }

    // Returns false if it had to sleep.
    bool wait_for(std::uint64_t least) {
        if (spin_for(least)) return true;
        sleep_until(least);
        return false;
    }

    std::uint64_t count() const { return count_; }

private:
    std::atomic<std::uint64_t> count_{0};
    std::atomic<bool> asleep_{false};
    std::mutex mutex_;
    std::condition_variable wake_;
};

} // namespace

struct ThreadPool::Workers {
    struct Queue {
        Signal start;
        alignas(128) std::atomic<Index> next{0};
        Index end = 0;
        std::atomic<bool> offered{false};
        std::thread helper;
        std::atomic<bool> staffed{false};

        void offer() {
            offered.store(true, std::memory_order_release);
            start.post();
        }

        // True for just one of the helper, who accepts the offer, and the caller, who withdraws it.
        bool claim() { return offered.exchange(false); }
    };

    explicit Workers(int most) : queues(most) {}

    ~Workers() {
        call = nullptr;
        for (Queue& queue : queues) {
            if (!queue.helper.joinable()) continue;
            queue.offer();
            queue.helper.join();
        }
    }

    // Starts a helper that has not yet run, or has ended. One that is just ending misses its turn.
    void staff(int thread) {
        Queue& queue = queues[thread];
        if (queue.helper.joinable() && queue.staffed) return;
        if (queue.helper.joinable()) queue.helper.join();
        queue.staffed = true;
        queue.helper = std::thread([this, thread] {
            help(thread);
            queues[thread].staffed = false;
        });
        send_to_another_core(queue.helper);
    }

    void drain(int thread) {
        for (int offset = 0; offset < threads; ++offset) {
            Queue& queue = queues[(thread + offset) % threads];
            while (queue.next.load(std::memory_order_relaxed) < queue.end) {
                const Index task = queue.next.fetch_add(1, std::memory_order_relaxed);
                if (task < queue.end) call(work, task, thread);
            }
        }
    }

    void help(int thread) {
        const FlushDenormals flush;
        Signal& start = queues[thread].start;
        for (std::uint64_t seen = 0;;) {
            if (!start.spin_for(seen + 1, between_jobs) && !start.sleep_for(seen + 1)) return;
            seen = start.count();
            if (!queues[thread].claim()) continue;
            if (!call) return;
            drain(thread);
            done.post();
        }
    }

    const long process = process_id();
    std::vector<Queue> queues;
    const void* work = nullptr;
    Call call = nullptr;
    int threads = 0;
    alignas(128) std::uint64_t expected = 0;
    Signal done;
};

ThreadPool::ThreadPool(int most) : most_(most) {}
ThreadPool::~ThreadPool() { notice_fork(); }

void ThreadPool::notice_fork() {
    // Leaked on purpose: joining threads that do not exist would hang.
    if (workers_ && workers_->process != process_id()) (void)workers_.release();
}

void ThreadPool::in_step(Index rounds, const std::function<void(Index, int)>& work) {
    Signal done[2];
    // The helper takes side 1 from the first round that is unclaimed when it turns up, until it is
    // dismissed. The caller does the rest.
    std::atomic<Index> unclaimed{0}, dismissal{rounds};
    const auto follow = [&] {
        for (Index round = unclaimed.exchange(rounds); round < rounds; ++round) {
            done[0].wait_for(round);
            if (round >= dismissal) return;
            work(round, 1);
            done[1].post();
        }
    };
    const auto lead = [&] {
        const Clock::time_point start = Clock::now();
        for (Index round = 0, helped = 0; round < rounds; ++round) {
            work(round, 0);
            if (round < dismissal && (helped || unclaimed++ >= rounds)) ++helped;
            else work(round, 1);
            done[0].post();
            if (done[1].spin_for(helped)) continue;
            // A helper with cold caches lags by a round or two. Dismissed, it would stay cold.
            const Clock::duration each = (Clock::now() - start - within_a_step) / (round + 1);
            if (done[1].spin_for(helped, 2 * each)) continue;
            // The two may be sharing a core, and then every round would take this long. The
            // helper is free to start the next one already.
            dismissal = std::min(dismissal.load(), round + 2);
            done[1].sleep_until(helped);
        }
    };
    share(2, 2, [&](Index side, int) { side == 0 ? lead() : follow(); });
}

void ThreadPool::dispatch(int threads, Index tasks, const void* work, Call call) {
    if (!workers_) workers_ = std::make_unique<Workers>(most_);
    Workers& workers = *workers_;
    for (int thread = 1; thread < threads; ++thread) workers.staff(thread);
    workers.work = work;
    workers.call = call;
    workers.threads = threads;
    for (int thread = 0; thread < threads; ++thread) {
        workers.queues[thread].next.store(tasks * thread / threads, std::memory_order_relaxed);
        workers.queues[thread].end = tasks * (thread + 1) / threads;
    }
    for (int thread = 1; thread < threads; ++thread) workers.queues[thread].offer();
    workers.drain(0);
    // Waking can take milliseconds, so a helper that has not yet turned up is not waited for.
    for (int thread = 1; thread < threads; ++thread) {
        if (workers.queues[thread].offered && workers.queues[thread].claim()) late_ = true;
        else ++workers.expected;
    }
    if (!workers.done.wait_for(workers.expected)) late_ = true;
}

} // namespace deltaprop
