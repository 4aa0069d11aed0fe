// A baseline that HIDES NOTHING: each message goes straight to its home server, and padding stays
// behind. Its branches, addresses and frames all show who writes to whom. It shows what privacy
// costs, and is the audit's control. The build keeps it out of hardware enclaves.
#include <algorithm>
#include <numeric>

#include "engines/engine.hpp"

namespace teems {
namespace {

// Row s is server s's: for each home, where that home's mail starts in its order, and then the end.
class Starts {
 public:
  Starts(Schedule& epoch, size_t servers)
      : servers_(servers), table_(epoch.take<uint32_t>(servers * (servers + 1))) {}

  [[nodiscard]] std::span<uint32_t> of(size_t server) const {
    return table_.subspan(server * (servers_ + 1), servers_ + 1);
  }
  [[nodiscard]] size_t count(size_t sender, size_t home) const {
    return of(sender)[home + 1] - of(sender)[home];
  }
  // How many rows `home` gets from the servers before `sender`.
  [[nodiscard]] size_t before(size_t sender, size_t home) const {
    size_t rows = 0;
    for (size_t earlier = 0; earlier < sender; earlier++) rows += count(earlier, home);
    return rows;
  }
  [[nodiscard]] Rows rows() const {
    return {as_rows(table_).data, servers_, (servers_ + 1) * sizeof(uint32_t)};
  }

 private:
  size_t servers_;
  std::span<uint32_t> table_;
};

// Goes around the secret types, which a tracker of secrets sees through.
uint64_t in_the_clear(SecretWord word) { return load<uint64_t>(bytes_of(word).data()); }

void order_by_home(const Plan& plan, std::span<const SecretWord> routes, std::span<uint32_t> starts,
                   std::span<uint32_t> order) {
  std::fill(starts.begin(), starts.end(), 0);
  for (const SecretWord route : routes) {
    if (in_the_clear(route) != kPadding) starts[in_the_clear(home_of(plan, route))]++;
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t row = routes.size(); row-- > 0;) {
    if (in_the_clear(routes[row]) == kPadding) continue;
    order[--starts[in_the_clear(home_of(plan, routes[row]))]] = static_cast<uint32_t>(row);
  }
}

MailBuffers insecure_relay(Schedule& epoch) {
  const Plan& plan = epoch.plan;
  const size_t servers = plan.params.servers;
  const size_t room = std::max(plan.sent_rows, plan.home_rows);
  const Rows rows = epoch.take_rows(room, plan.params.msg_size);
  const Rows arrived = epoch.take_rows(plan.home_rows, plan.params.msg_size);
  const auto routes = epoch.take_words(room);
  const auto order = epoch.take<uint32_t>(plan.sent_rows);
  const Starts starts(epoch, servers);

  epoch.step("route");
  epoch.compute([=](const Context& context) {
    order_by_home(plan, routes.first(plan.sent_rows), starts.of(context.server), order);
  });
  epoch.exchange("count", {to_all_others, starts.rows(), starts.rows()});
  const auto straight_home = [=](size_t sender, size_t home) {
    return Transfer{
        starts.count(sender, home), {starts.of(sender)[home]}, {starts.before(sender, home)}};
  };
  epoch.exchange(
      "relay",
      {.pattern = straight_home, .from = rows, .to = arrived, .order = order, .routes = routes});

  epoch.step("store");
  epoch.compute([=](const Context& context) {
    context.for_each(plan.home_rows, [rows](size_t slot) { store(row_at(rows, slot), kPadding); });
    context.for_each(starts.before(servers, context.server), [&](size_t i) {
      std::memcpy(row_at(rows, in_the_clear(slot_of(plan, routes[i]))), row_at(arrived, i),
                  rows.width);
    });
  });
  return {some_rows(rows, 0, plan.sent_rows), routes, rows};
}

const bool kInsecureRelay = register_engine({
    .name = "insecure-relay",
    .summary = "a baseline that hides nothing: sends each message straight to its slot",
    .schedule = insecure_relay,
    .oblivious = false,
    .number = 3,
});

}  // namespace
}  // namespace teems
