// Runs a test on each SIMD path that this CPU has, with one thread and with three.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "oblivious/oblivious.hpp"
#include "oblivious/raw.hpp"
#include "platform/cpu.hpp"

namespace teems::oblivious {

inline constexpr size_t kAwkwardCounts[] = {0,  1,  2,  3,  5,   7,   8,    9,   17,
                                            63, 64, 65, 99, 513, 777, 1000, 4099};

// Aligned and dirty, with a fence that must be intact at the end.
class Memory {
 public:
  explicit Memory(size_t size) : size_(size), storage_(size + 63 + kFence, kDirt) {}
  Memory(const Memory&) = delete;
  ~Memory() { EXPECT_EQ(std::count(start() + size_, start() + size_ + kFence, kDirt), kFence); }
  Bytes bytes() { return {start(), size_}; }

 private:
  static constexpr ptrdiff_t kFence = 256;
  static constexpr uint8_t kDirt = 0xd7;
  uint8_t* start() {
    return storage_.data() + (0 - reinterpret_cast<uintptr_t>(storage_.data())) % 64;
  }
  size_t size_;
  std::vector<uint8_t> storage_;
};

class SeededRandom : public Random {
 public:
  void fill(Bytes out) override {
    for (uint8_t& byte : out) byte = static_cast<uint8_t>(generator());
  }
  std::mt19937_64 generator{1};
};

// Takes the tasks last to first, so that even one core shows a dependence on their order.
class BackwardWorkers final : public Workers {
 public:
  explicit BackwardWorkers(size_t threads) : threads_(threads) {}
  [[nodiscard]] size_t threads() const override { return threads_; }

 private:
  void run(const Job& job) override {
    std::atomic<size_t> taken = 0;
    const auto work = [&](size_t thread) {
      for (size_t task = taken++; task < job.tasks; task = taken++) {
        job.call(job.context, job.tasks - 1 - task, thread);
      }
    };
    std::vector<std::thread> helpers;
    for (size_t i = 1; i < std::min(threads_, job.tasks); i++) helpers.emplace_back(work, i);
    work(0);
    for (auto& helper : helpers) helper.join();
  }
  size_t threads_;
};

// Random rows, and a copy of how they began.
struct Table {
  Table(size_t count, size_t width, std::mt19937_64& generator)
      : memory(count * width), rows{memory.bytes().data(), count, width}, before(count * width) {
    for (size_t at = 0; at < before.size(); at += 8) {
      const uint64_t word = generator();
      std::memcpy(&before[at], &word, std::min<size_t>(8, before.size() - at));
    }
    std::copy(before.begin(), before.end(), rows.data);
  }

  // Makes each row start with its number.
  void number() {
    for (uint32_t i = 0; i < rows.count; i++) std::memcpy(&before[i * rows.width], &i, sizeof i);
    std::copy(before.begin(), before.end(), rows.data);
  }
  [[nodiscard]] uint32_t number_at(size_t row) const {
    uint32_t number = 0;
    std::memcpy(&number, rows.data + row * rows.width, sizeof number);
    return number;
  }

  [[nodiscard]] bool moved(size_t from, size_t to) const {
    return from < rows.count &&
           std::memcmp(&before[from * rows.width], rows.data + to * rows.width, rows.width) == 0;
  }
  // For numbered rows.
  [[nodiscard]] bool is_permuted() const {
    std::vector<bool> seen(rows.count);
    for (size_t i = 0; i < rows.count; i++) {
      if (!moved(number_at(i), i) || seen[number_at(i)]) return false;
      seen[number_at(i)] = true;
    }
    return true;
  }

  Memory memory;
  Rows rows;
  std::vector<uint8_t> before;
};

class OnEveryPath : public testing::TestWithParam<std::tuple<Simd, size_t>> {
 protected:
  Machine machine_for(size_t count, size_t width) {
    scratch_ = std::make_unique<Memory>(scratch_bytes(count, width, workers_.threads()));
    return {std::get<0>(GetParam()), &workers_, scratch_->bytes()};
  }

  SeededRandom random_;
  std::mt19937_64 generator_{2};

 private:
  BackwardWorkers workers_{std::get<1>(GetParam())};
  std::unique_ptr<Memory> scratch_;
};

#define TEEMS_ON_EVERY_PATH(suite)                                                              \
  INSTANTIATE_TEST_SUITE_P(                                                                     \
      Oblivious, suite,                                                                         \
      testing::Combine(testing::ValuesIn(platform::available_simd()), testing::Values(1U, 3U)), \
      [](const auto& path) {                                                                    \
        return platform::name_of(std::get<0>(path.param)) + std::string("_threads") +           \
               std::to_string(std::get<1>(path.param));                                         \
      })

}  // namespace teems::oblivious
