#include "channels/mail_admission.hpp"

#include "enclave/fleet_sort.hpp"
#include "oblivious/switching.hpp"

namespace teems {

Admission::Admission(Schedule& epoch, const Home& home, bool hashed)
    : id_out_(epoch.plan.params.id_out) {
  if (hashed && epoch.plan.params.servers > 1) {
    by_hash(epoch, home);
  } else {
    by_column_sort(epoch, home);
  }
}

void Admission::by_column_sort(Schedule& epoch, const Home& home) {
  const FleetSort order(epoch, epoch.plan.max_clients * id_out_, epoch.plan.max_clients, 1);
  messages_ = order.keys();
  receivers_ = order.table();
  verdicts_ = order.rows().data;
  epoch.compute([*this, home](const Context& context) { draw_keys(context, home); });
  order.sort(epoch, "admit");
  epoch.compute([order](const Context& context) {
    const FleetSort::Stretch own = order.sorted(context);
    weigh(context, own.keys, own.values);
  });
  order.scan(epoch, "admit", oblivious::Scan::sum, kDrawBits);
  epoch.compute([order](const Context& context) {
    const FleetSort::Stretch own = order.sorted(context);
    judge(context, own.values, own.rows.data);
  });
  order.take_back(epoch, "verdict");
}

void Admission::weigh(const Context& context, oblivious::Keys keys, std::span<SecretWord> weights) {
  context.for_each(weights.size(), [keys, weights](size_t i) {
    weights[i] = select(SecretBit::lowest_of(keys.low[i]), 1, kReceiversWeight);
  });
}

void Admission::judge(const Context& context, std::span<const SecretWord> sums, uint8_t* verdicts) {
  context.for_each(sums.size(), [sums, verdicts, limit = context.plan.params.id_in](size_t i) {
    const SecretWord rank = sums[i] - kReceiversWeight;  // Huge if no one has that tag.
    select(less(limit, rank), 0, rank).store_low(verdicts[i]);
  });
}

// A receiver's own key has the draw 0, and every other key has an odd one.
void Admission::draw_keys(const Context& context, const Home& home) const {
  const size_t clients = context.home_clients();
  const oblivious::Keys messages = messages_;
  const auto draws =
      oblivious::BumpAllocator(context.machine.scratch).take<SecretWord>(clients * id_out_);
  context.random.fill(array_bytes(draws));
  context.for_each(draws.size(), [messages, draws](size_t i) {
    messages.low[i] = messages.low[i] | (draws[i] >> (64 - kDrawBits)) | 1;
  });
  const oblivious::Keys receivers = receivers_;
  context.for_each(clients, [receivers, &context, &home](size_t local) {
    set_key(receivers, local, {context.id_of(local), home.tag(local)},
            home.is_enrolled(local) ? 0 : 1);
  });
  for (const auto& [keys, used] :
       {std::pair(messages, draws.size()), std::pair(receivers, clients)}) {
    std::fill(keys.high.begin() + used, keys.high.end(), ~uint64_t{0});
    std::fill(keys.low.begin() + used, keys.low.end(), ~uint64_t{0});
  }
}

}  // namespace teems
