#include "enclave/schedule.hpp"

#include <algorithm>
#include <utility>

#include "enclave/ecalls.hpp"
#include "enclave/wire.hpp"

namespace teems {
namespace {

constexpr size_t kMaxNameBytes = 31;

bool is_plain_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxNameBytes &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

const char* fault_of_round(const Round& round) {
  if (!round.pattern) return "a round needs a pattern";
  const size_t width = round.from.width;
  const size_t second = round.second_from.width;
  if (width != round.to.width || second != round.second_to.width ||
      (second != 0 && second != width)) {
    return "all the rows of a round must have one width";
  }
  if (!round.routes.empty() && width < sizeof(SecretWord)) return "a route has 8 bytes";
  const bool fits = width > 0 && width + second <= kMaxNoiseBytes - crypto::kTagBytes;
  return fits ? nullptr : "a round's items must have from 1 to 65519 bytes";
}

constexpr const char* kBadName =
    "the name of a step or a round must be 1 to 31 small letters, digits and underscores";

}  // namespace

Schedule::Schedule(const Plan& plan, uint8_t* block)
    : plan(plan),
      durable_(block, false),
      working_(block == nullptr ? nullptr : block + plan.durable_bytes, true),
      steps_{"ingest"},
      next_round_(static_cast<uint32_t>(Stage::exchange)) {}

size_t Schedule::note_rows(size_t count) {
  const bool fits = count <= kMaxRows;
  refuse(fits ? nullptr : kTooManyRows);
  most_rows_ = std::max(most_rows_, fits ? count : 0);
  return fits ? count : 0;
}

Rows Schedule::take_rows(size_t count, size_t width) {
  return {take<uint8_t>(note_rows(count) * width).data(), count, width};
}

std::span<SecretWord> Schedule::take_words(size_t count) {
  return {take<SecretWord>(note_rows(count)).data(), count};
}

oblivious::Tape Schedule::take_tape(size_t count, size_t run, oblivious::Tape::Kind kind) {
  const size_t bytes = note_rows(count) == 0 ? 0 : oblivious::tape_bytes(count, run, kind);
  return {take<uint8_t>(bytes), count, run, kind};
}

void Schedule::lend(const std::function<void()>& take_memory) {
  lent_start_ = working_.used();
  take_memory();
  lent_end_ = working_.used();
}

Rows Schedule::take_spare_rows(size_t count, size_t width) {
  const size_t start =
      std::exchange(lent_end_, 0) == working_.used() ? lent_start_ : working_.used();
  return {working_.take_again<uint8_t>(start, note_rows(count) * width).data(), count, width};
}

void Schedule::step(std::string name) {
  refuse(is_plain_name(name) ? nullptr : kBadName);
  refuse(name == "precompute" ? "the step precompute is for what `prepare` is given" : nullptr);
  step_ = std::find(steps_.begin(), steps_.end(), name) - steps_.begin();
  if (step_ == steps_.size()) steps_.push_back(std::move(name));
}

void Schedule::compute(Computation computation) {
  actions_.push_back({step_, std::move(computation), {}, {}, 0, period_});
}

void Schedule::exchange(std::string name, Round round) {
  refuse(is_plain_name(name) ? fault_of_round(round) : kBadName);
  next_round_ += next_round_ == static_cast<uint32_t>(Stage::commit) ? 1 : 0;
  const uint32_t number = plan.params.servers > 1 ? next_round_++ : 0;
  actions_.push_back({step_, {}, std::move(round), std::move(name), number, period_});
}

void Schedule::prepare(Computation computation) { preparations_.push_back(std::move(computation)); }

void Schedule::refuse(const char* reason) {
  if (refusal_ == nullptr) refusal_ = reason;
}

void Schedule::number_rounds_from(uint32_t first) { next_round_ = std::max(next_round_, first); }

}  // namespace teems
