// The tally of docs/tally.md: noisy counts and sums of the clients' reports, once in each window.
//
// Reports lie only in working memory, so no sealed state can bring one into a second release.
#include "channels/tally_ranking.hpp"

namespace teems {
namespace {

class Tally final : public ChannelState {
 public:
  Tally(Schedule& epoch, const Home& home, FieldBytes start)
      : report_at_(start.bundle), totals_(epoch, home), ranking_(epoch, totals_) {
    epoch.run_every(epoch.plan.params.tally_window);
    epoch.step("count");
    totals_.schedule(epoch);
    epoch.step("rank");
    ranking_.schedule(epoch);
    epoch.run_every(1);
  }

  void prefetch_for(size_t local) const override { __builtin_prefetch(&totals_.report_of(local)); }

  void ingest(const Context& /*context*/, const Bundles& bundles) override {
    for (const uint32_t offset : bundles.included) {
      const auto sent = load<TallyRow>(row_at(bundles.plain, offset) + report_at_);
      const SecretBit replaces = nonzero(sent.length_and_count & kLow32);
      TallyRow& kept = totals_.report_of(bundles.first_local + offset);
      kept = {
          {select(replaces, sent.key[0], kept.key[0]), select(replaces, sent.key[1], kept.key[1])},
          select(replaces, sent.length_and_count, kept.length_and_count),
          select(replaces, sent.value, kept.value)};
    }
  }

  // Clients are told nothing.
  void write_mailbox(size_t /*local*/, uint8_t* /*mailbox*/) const override {}
  void fold(uint64_t /*epoch*/, const uint8_t* /*mailbox*/, uint8_t* /*folded*/) const override {}

  std::optional<Status> answer(const Context& /*context*/, const HostCall& call) override {
    if (call.what != Sealable::tally) return std::nullopt;
    const ConstBytes release = ranking_.release();
    if (call.out.size() < release.size()) return Status::bad_argument;
    if (!release.empty()) std::memcpy(call.out.data(), release.data(), release.size());
    call.written = release.size();
    return Status::ok;
  }

 private:
  const size_t report_at_;
  const Totals totals_;
  const Ranking ranking_;
};

const bool kTally = register_channel({
    .name = "tally",
    .summary = "private counts and sums of the clients' reports",
    .position = 2,
    .fields =
        [](const Params& params) {
          return FieldBytes{has_tally(params) ? sizeof(TallyRow) : 0, 0, 0};
        },
    .open = [](Schedule& epoch, const Home& home, FieldBytes start)
        -> std::unique_ptr<ChannelState> { return std::make_unique<Tally>(epoch, home, start); },
});

}  // namespace
}  // namespace teems
