// Deals rows to threads in proportion to their speeds. Some cores are of a slower kind, and a
// virtual one loses a third of its speed while another guest runs on the same real core.
#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "interface.h"
#include "team.h"

namespace deltaprop {

class Balance {
public:
    explicit Balance(int most) : speeds_(most, 1), tallies_(most) {}

    // Where a thread's rows begin, at a whole grain. With `thread == threads`, where the last end.
    Index first_row(int thread, int threads, Index rows, Index grain) const {
        if (thread == 0 || thread == threads) return thread ? rows : 0;
        const auto sum = [&](int count) {
            return std::accumulate(speeds_.begin(), speeds_.begin() + count, 0.0);
        };
        const Index grains = Index(double(rows) / double(grain) * sum(thread) / sum(threads) + 0.5);
        // The first thread always gets some, because `adjust` goes by its time.
        return std::min(rows, std::max<Index>(grains, 1) * grain);
    }

    // Calls work(), which takes so many rows. All the threads may do this at once.
    template <class Work> void time(int thread, Index rows, Work work) {
        const Clock::time_point begun = Clock::now();
        work();
        record(thread, rows, std::chrono::duration<double>(Clock::now() - begun).count());
    }

    void record(int thread, Index rows, double seconds) {
        tallies_[thread].rows += double(rows);
        tallies_[thread].seconds += seconds;
    }

    // Learns from those times, once there are enough. No thread may be at work.
    void adjust(int threads) {
        if (tallies_[0].seconds < 0.0005) return;
        Tally all;
        for (const Tally& tally : tallies_) {
            all.rows += tally.rows;
            all.seconds += tally.seconds;
        }
        for (int t = 0; t < threads; ++t) {
            // A thread that had no rows drifts back to an equal share.
            const double speed = tallies_[t].rows > 0 ? tallies_[t].speed() / all.speed() : 1;
            // A thread that the system set aside seems very slow, and will not be so next time.
            // relay.h also counts on the first of two threads getting over an eighth of the rows.
            speeds_[t] = (speeds_[t] + std::clamp(speed, 0.6, 1.4)) / 2;
        }
        std::fill(tallies_.begin(), tallies_.end(), Tally{});
    }

private:
    struct alignas(128) Tally {
        double rows = 0, seconds = 0;

        double speed() const { return rows / std::max(seconds, 1e-9); }
    };

    std::vector<double> speeds_; // As multiples of the mean.
    std::vector<Tally> tallies_;
};

} // namespace deltaprop
