#include "swarm/checked_clients.hpp"

#include <algorithm>
#include <cmath>

namespace teems::swarm {
namespace {

// Buckets are 2.2% wide, and reach from a microsecond to 136 years.
constexpr double kBucketsInAnOctave = 32;
constexpr double kLowestOctave = -20;
constexpr size_t kLastBucket = size_t{52} * 32;

size_t bucket_of(double seconds) {
  const double octaves = std::log2(std::max(seconds, std::exp2(kLowestOctave))) - kLowestOctave;
  return std::min(kLastBucket, static_cast<size_t>(std::ceil(octaves * kBucketsInAnOctave)));
}

}  // namespace

DeliveryCounter::DeliveryCounter() : latency_counts_(kLastBucket + 1) {}

void DeliveryCounter::reset() {
  counts = {};
  std::fill(latency_counts_.begin(), latency_counts_.end(), 0);
}

void DeliveryCounter::add_to(DeliveryCounts& sum) const {
  sum.sent += counts.sent;
  sum.delivered += counts.delivered;
  sum.dropped += counts.dropped;
  sum.missing += counts.missing;
  sum.wrong += counts.wrong;
  for (size_t bucket = 0; bucket <= kLastBucket; bucket++) {
    if (latency_counts_[bucket] == 0) continue;
    const double octaves = static_cast<double>(bucket) / kBucketsInAnOctave;
    sum.latency[std::exp2(kLowestOctave + octaves)] += latency_counts_[bucket];
  }
}

void DeliveryCounter::count_delivery(double written_seconds) {
  const double seconds = arrived_seconds - written_seconds;
  if (seconds != last_latency_seconds_) last_bucket_ = bucket_of(last_latency_seconds_ = seconds);
  latency_counts_[last_bucket_]++;
  counts.delivered++;
}

}  // namespace teems::swarm
