// Like `direct`, but the rows pass through a shuffle that was set between epochs. Their order may
// then be revealed, and the deal picks them up where they lie.
#include "engines/engine.hpp"

namespace teems {
namespace {

MailBuffers waksman(Schedule& epoch) {
  const Params& params = epoch.plan.params;
  const Buckets buckets(epoch.plan);
  const size_t count = buckets.dealt_rows;
  const Rows dealt = epoch.take_spare_rows(buckets.buffer_rows, params.msg_size);
  const Rows sent = epoch.take_rows(buckets.buffer_rows, params.msg_size);
  const auto routes = epoch.take_words(buckets.buffer_rows);
  const auto order = epoch.take<uint32_t>(count);
  const auto network = std::make_shared<oblivious::Waksman>(
      count, epoch.take<uint8_t>(oblivious::Waksman::memory_bytes(count)));

  epoch.prepare([=](const Context& context) { network->prepare(context.machine, context.random); });
  epoch.step("deal");
  epoch.compute([=](const Context& context) {
    // A permutation that was used before would leak.
    context.aborted =
        !network->sort(context.machine, routes.first(count), some_rows(sent, 0, count), order);
  });
  epoch.exchange("deal", {.pattern = round_robin(params.servers, buckets.share_rows),
                          .from = sent,
                          .to = dealt,
                          .order = order,
                          .routes = routes});
  return {some_rows(sent, 0, count), routes, deliver(epoch, buckets, dealt, sent, routes)};
}

const bool kWaksman = register_engine({
    .name = "waksman",
    .summary = "shuffles the rows through a network that is set between epochs, as the paper does",
    .schedule = waksman,
    .number = 1,
});

}  // namespace
}  // namespace teems
