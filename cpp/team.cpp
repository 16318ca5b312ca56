#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace deltaprop {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t flush_bits = 0x8040;
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(unsigned(mode)); }
void relax() { _mm_pause(); }
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 1 << 24;
std::uint64_t float_mode() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
void set_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#else
constexpr std::uint64_t flush_bits = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t) {}
void relax() {}
#endif

// Linux may queue a new thread behind its maker, for milliseconds, while another core is idle. So
// the thread is barred from this core for a moment. It is only a hint, and may fail.
void send_to_another_core([[maybe_unused]] std::thread& thread) {
#if defined(__linux__)
    cpu_set_t allowed;
    const int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR(here, &others);
    if (pthread_setaffinity_np(thread.native_handle(), sizeof others, &others) == 0)
        pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

// Long enough to bridge the wait within a step, short enough to waste little of a busy core.
constexpr std::chrono::microseconds within_a_step{200};
// Long enough to bridge the shuffle and the bookkeeping between two short epochs.
constexpr std::chrono::microseconds between_jobs{600};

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
            relax();
            if (spins == 64) deadline = Clock::now() + spin_time;
            if (spins % 64 == 0 && Clock::now() > deadline) return false;
        }
        return true;
    }

    void sleep_until(std::uint64_t least) {
        std::unique_lock lock(mutex_);
        asleep_ = true;
        wake_.wait(lock, [&] { return count_ >= least; });
        asleep_ = false;
    }

    // Returns the count, once it is at least `least`.
    std::uint64_t wait_for(std::uint64_t least, Clock::duration spin_time = within_a_step) {
        if (!spin_for(least, spin_time)) sleep_until(least);
        return count_;
    }

private:
    std::atomic<std::uint64_t> count_{0};
    std::atomic<bool> asleep_{false};
    std::mutex mutex_;
    std::condition_variable wake_;
};

} // namespace

FlushDenormals::FlushDenormals() : saved_(float_mode()) { set_float_mode(saved_ | flush_bits); }
FlushDenormals::~FlushDenormals() { set_float_mode(saved_); }

void FlushDenormals::outside(const Poll& poll) const {
    set_float_mode(saved_);
    poll();
    set_float_mode(saved_ | flush_bits);
}

struct Team::Crew {
    struct Seat {
        Signal start;
        alignas(128) std::atomic<Index> next{0};
        Index end = 0;
        std::atomic<bool> offered{false};

        void offer() {
            offered.store(true, std::memory_order_release);
            start.post();
        }

        // True for just one of the helper, who accepts the offer, and the caller, who withdraws it.
        bool claim() { return offered.exchange(false); }
    };

    explicit Crew(int most) : seats(most) {}

    ~Crew() {
        call = nullptr;
        for (std::size_t helper = 0; helper < helpers.size(); ++helper) {
            seats[helper + 1].offer();
            helpers[helper].join();
        }
    }

    void drain(int thread) {
        for (int offset = 0; offset < threads; ++offset) {
            Seat& seat = seats[(thread + offset) % threads];
            while (seat.next.load(std::memory_order_relaxed) < seat.end) {
                const Index task = seat.next.fetch_add(1, std::memory_order_relaxed);
                if (task < seat.end) call(work, task, thread);
            }
        }
    }

    void help(int thread) {
        const FlushDenormals flush;
        for (std::uint64_t seen = 0;;) {
            seen = seats[thread].start.wait_for(seen + 1, between_jobs);
            if (!seats[thread].claim()) continue;
            if (!call) return;
            drain(thread);
            done.post();
        }
    }

    const pid_t process = getpid();
    std::vector<Seat> seats;
    std::vector<std::thread> helpers;
    const void* work = nullptr;
    Call call = nullptr;
    int threads = 0;
    alignas(128) std::uint64_t expected = 0;
    Signal done;
};

Team::Team(int most) : most_(most) {}
Team::~Team() { notice_fork(); }

void Team::notice_fork() {
    // Leaked on purpose: joining threads that do not exist would hang.
    if (crew_ && crew_->process != getpid()) (void)crew_.release();
}

void Team::in_step(Index rounds, const std::function<void(Index, int)>& work) {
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

void Team::dispatch(int threads, Index tasks, const void* work, Call call) {
    if (!crew_) crew_ = std::make_unique<Crew>(most_);
    Crew& crew = *crew_;
    for (int thread = int(crew.helpers.size()) + 1; thread < threads; ++thread)
        send_to_another_core(crew.helpers.emplace_back([&crew, thread] { crew.help(thread); }));
    crew.work = work;
    crew.call = call;
    crew.threads = threads;
    for (int thread = 0; thread < threads; ++thread) {
        crew.seats[thread].next.store(tasks * thread / threads, std::memory_order_relaxed);
        crew.seats[thread].end = tasks * (thread + 1) / threads;
    }
    for (int thread = 1; thread < threads; ++thread) crew.seats[thread].offer();
    crew.drain(0);
    // Waking can take milliseconds, so a helper that has not yet turned up is not waited for.
    for (int thread = 1; thread < threads; ++thread)
        crew.expected += !crew.seats[thread].offered || !crew.seats[thread].claim();
    crew.done.wait_for(crew.expected);
}

} // namespace deltaprop
