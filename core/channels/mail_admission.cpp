#include "channels/mail_admission.hpp"

#include "oblivious/switching.hpp"

namespace teems {
namespace {

constexpr uint64_t kReceiversWeight = uint64_t{1} << 40U;  // More than all the messages together.

}  // namespace

Admission::Admission(Schedule& epoch, const Home& home)
    : id_out_(epoch.plan.params.id_out),
      order_(epoch, epoch.plan.max_clients * id_out_, epoch.plan.max_clients, 1) {
  epoch.compute([*this, home](const Context& context) { draw_keys(context, home); });
  order_.sort(epoch, "admit");
  epoch.compute([*this](const Context& context) {
    const FleetSort::Stretch own = order_.sorted(context);
    context.for_each(own.values.size(), [own](size_t i) {
      own.values[i] = select(SecretBit::lowest_of(own.keys.low[i]), 1, kReceiversWeight);
    });
  });
  order_.scan(epoch, "admit", oblivious::Scan::sum, kDrawBits);
  epoch.compute([*this](const Context& context) {
    const FleetSort::Stretch own = order_.sorted(context);
    context.for_each(own.values.size(), [own, limit = context.plan.params.id_in](size_t i) {
      const SecretWord rank = own.values[i] - kReceiversWeight;  // Huge if no one has that tag.
      select(less(limit, rank), 0, rank).store_low(own.rows.data[i]);
    });
  });
  order_.take_back(epoch, "verdict");
}

// A receiver's own key has the draw 0, and every other key has an odd one.
void Admission::draw_keys(const Context& context, const Home& home) const {
  const size_t clients = context.home_clients();
  const oblivious::Keys messages = order_.keys();
  const auto draws =
      oblivious::BumpAllocator(context.machine.scratch).take<SecretWord>(clients * id_out_);
  context.random.fill(array_bytes(draws));
  context.for_each(draws.size(), [messages, draws](size_t i) {
    messages.low[i] = messages.low[i] | (draws[i] >> (64 - kDrawBits)) | 1;
  });
  const oblivious::Keys receivers = order_.table();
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
