#include "enclave/random_buckets.hpp"

#include <cmath>
#include <map>

#include "oblivious_fixture.hpp"

namespace teems {
namespace {

// NOLINTNEXTLINE(concurrency-mt-unsafe): these tests have one thread.
double log_factorial(size_t n) { return std::lgamma(static_cast<double>(n) + 1); }
double log_choose(size_t n, size_t k) {
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

// That more than `size` of `items` independent ones fall into one of `servers` buckets.
double binomial_tail(size_t items, size_t servers, size_t size) {
  const double chance = 1 / static_cast<double>(servers);
  double sum = 0;
  for (size_t k = size + 1; k <= std::min(items, size + 20000); k++) {
    sum += std::exp(log_choose(items, k) + static_cast<double>(k) * std::log(chance) +
                    static_cast<double>(items - k) * std::log1p(-chance));
  }
  return sum;
}

// The same for `items` among `rows` that one server deals into equal shares.
double dealt_tail(size_t items, size_t rows, size_t servers, size_t size) {
  const size_t share = rows / servers;
  double sum = 0;
  for (size_t k = size + 1; k <= std::min(items, share); k++) {
    sum += std::exp(log_choose(items, k) + log_choose(rows - items, share - k) -
                    log_choose(rows, share));
  }
  return sum;
}

double allowed_for_one_bucket(size_t servers, unsigned bits) {
  return std::ldexp(0.5, -static_cast<int>(bits)) / static_cast<double>(servers * servers);
}

TEST(RandomBuckets, BoundTheExactTails) {
  for (const size_t servers : {2, 3, 4, 16, 72}) {
    const double allowed = allowed_for_one_bucket(servers, kSecurityBits);
    for (const size_t items : {1, 100, 1000, 14564, 262144}) {
      for (const size_t clump : {1, 2, 9}) {
        const size_t size = random_bucket_size(items * clump, clump, servers);
        EXPECT_LE(binomial_tail(items, servers, size / clump), allowed) << items << " " << servers;
      }
      const size_t size = random_bucket_size(items, 1, servers);
      EXPECT_LE(dealt_tail(items, items * servers, servers, size), allowed);
    }
  }
}

TEST(RandomBuckets, WasteLittleOfTheirPadding) {
  for (const size_t servers : {2, 4, 16, 72}) {
    const size_t items = (size_t{1} << 20U) / servers;
    const size_t mean = items / servers;
    const size_t padding = random_bucket_size(items, 1, servers) - mean;
    EXPECT_GT(binomial_tail(items, servers, mean + padding * 85 / 100),
              allowed_for_one_bucket(servers, kSecurityBits));
  }
}

class Dealing : public testing::Test {
 protected:
  std::vector<uint32_t> deal(size_t rows, size_t servers) {
    std::vector<uint32_t> order(rows);
    std::vector<uint8_t> shares(rows);
    draw_shares(random_, servers, shares, order);
    return order;
  }

 private:
  oblivious::SeededRandom random_;
};

TEST_F(Dealing, OverflowsAsOftenAsTheTailSaysAtAWeakBound) {
  constexpr size_t kServers = 2;
  constexpr size_t kItems = 40;
  constexpr size_t kRows = 400;
  constexpr double kTrials = 20000;
  const size_t size = random_bucket_size(kItems, 1, kServers, 0);
  std::map<size_t, double> overflows;
  for (int trial = 0; trial < kTrials; trial++) {
    const std::vector<uint32_t> order = deal(kRows, kServers);
    const size_t got = std::ranges::lower_bound(std::span(order).first(kRows / kServers), kItems) -
                       std::span(order).begin();
    for (const size_t limit : {size, size - 3, size - 6}) overflows[limit] += got > limit ? 1 : 0;
  }
  EXPECT_LE(overflows[size], kTrials * allowed_for_one_bucket(kServers, 0));
  EXPECT_GT(overflows[size - 6], 100);
  for (const auto& [limit, seen] : overflows) {
    const double expected = kTrials * dealt_tail(kItems, kRows, kServers, limit);
    EXPECT_NEAR(seen, expected, 4 * std::sqrt(expected) + 2) << limit;
  }
}

TEST_F(Dealing, CutsInEveryWayEquallyOften) {
  std::map<std::vector<uint32_t>, double> seen;
  for (int trial = 0; trial < 90 * 200; trial++) seen[deal(6, 3)]++;
  ASSERT_EQ(seen.size(), 90U);  // 6! / (2! 2! 2!)
  double chi_squared = 0;
  for (const auto& [order, count] : seen) chi_squared += (count - 200) * (count - 200) / 200;
  EXPECT_LT(chi_squared, 150);  // Exceeded once in 18,000 seeds.
}

}  // namespace
}  // namespace teems
