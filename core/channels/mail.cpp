#include "channels/mail.hpp"

#include "engines/row.hpp"

namespace teems {
namespace {

constexpr size_t kPrefetchBytes = 512;
constexpr uint32_t kFirstEngineRound = 24;  // With or without admission's seven before it.

const bool kMail = register_channel({
    .name = "mail",
    .summary = "messages with a token, and messages by ID",
    .position = 0,
    .fields = [](const Params& params) { return MailLayout(params).bytes(); },
    .open = [](Schedule& epoch, const Home& home, FieldBytes start)
        -> std::unique_ptr<ChannelState> { return std::make_unique<Mail>(epoch, home, start); },
});

bool are_enough(const Plan& plan, const MailBuffers& buffers) {
  return buffers.outgoing.count >= plan.sent_rows && buffers.slots.count >= plan.home_rows &&
         buffers.routes.size() >= buffers.outgoing.count &&
         buffers.outgoing.width == plan.params.msg_size &&
         buffers.slots.width == plan.params.msg_size;
}

}  // namespace

Mail::Mail(Schedule& epoch, const Home& home, FieldBytes start)
    : plan_(epoch.plan),
      home_(home),
      layout_(plan_.params, start),
      grants_(epoch.keep<Grant>(plan_.max_clients * plan_.client_grants)),
      mac_blocks_(epoch.take<MacBlock>(size_t{plan_.params.threads} * kMacBlocks *
                                       plan_.frame_bundles * (plan_.params.token_out + 1))),
      incarnations_(epoch.take<IncarnationIndex>(plan_.params.threads)) {
  const bool admits = plan_.params.id_out > 0 && plan_.params.id_in > 0;
  epoch.step(admits ? "admit" : "deal");
  epoch.compute([this](const Context& context) { pad_absent_clients(context); });
  const Engine& engine = *find_engine(plan_.params.engine);
  if (admits) {
    epoch.lend([&] { admission_.emplace(epoch, home_, engine.admits_by_hash); });
    epoch.compute([this](const Context& context) { give_slots(context); });
  }
  epoch.number_rounds_from(kFirstEngineRound);
  epoch.step("deal");
  buffers_ = engine.schedule(epoch);
  epoch.refuse(are_enough(plan_, buffers_)
                   ? nullptr
                   : "an engine must return plan.sent_rows outgoing rows of msg_size bytes, a "
                     "route for each, and plan.home_rows slots");
}

void Mail::pad_absent_clients(const Context& context) const {
  const auto pad_rows = [this](size_t begin, size_t end) {
    for (size_t number = begin; number < end; number++) {
      buffers_.routes[number] = kPadding;
      store(row_at(buffers_.outgoing, number), kPadding);
    }
  };
  context.for_each(context.home_clients(), [&](size_t local) {
    if (home_.is_included(local)) return;
    pad_rows(local * plan_.out_slots, (local + 1) * plan_.out_slots);
    for (size_t i = 0; admission_ && i < plan_.params.id_out; i++) {
      admission_->enter(local, i, kNobodysAddress);
    }
  });
  pad_rows(context.home_clients() * plan_.out_slots, buffers_.outgoing.count);
}

// Until now, each ID message has aimed at its receiver's first ID slot.
void Mail::give_slots(const Context& context) const {
  context.for_each(context.home_clients(), [this](size_t local) {
    for (size_t i = 0; i < plan_.params.id_out; i++) {
      const size_t number = local * plan_.out_slots + plan_.params.token_out + i;
      const SecretWord verdict = admission_->verdict(local, i);
      SecretWord& route = buffers_.routes[number];
      route = select(nonzero(verdict), route + ((verdict - 1) << kSenderBits), kPadding);
      store(row_at(buffers_.outgoing, number), route);
    }
  });
}

void Mail::write_mailbox(size_t local, uint8_t* mailbox) const {
  const size_t width = plan_.params.msg_size;
  const uint8_t* row = row_at(buffers_.slots, local * plan_.in_slots);
  if (local + 2 < plan_.max_clients) {
    const size_t client_bytes = plan_.in_slots * width;
    prefetch(row + 2 * client_bytes, std::min(client_bytes, kPrefetchBytes));
  }
  const SecretWord tag = home_.tag(local);
  for (size_t slot = 0; slot < plan_.in_slots; slot++, row += width) {
    uint8_t* message = mailbox + layout_.received(slot);
    const auto header = load<RowHeader>(row);
    // Padding still holds the body of a message that lost, or of an earlier epoch. The tag keeps a
    // faulty engine from giving anyone another's mail.
    const SecretBit theirs = is_real(header.route) & equal(header.tag_and_length & kLow48, tag);
    const MessageHeader from =
        message_header({sender_of(header.route), 0}, header.tag_and_length >> 48U);
    copy_or_blank(theirs, message, row, width);
    store(message, MessageHeader{from.id_and_length & theirs.mask(), 0});
  }
}

void Mail::prefetch_for(size_t local) const {
  prefetch(row_at(buffers_.outgoing, local * plan_.out_slots),
           std::min(plan_.out_slots * plan_.params.msg_size, kPrefetchBytes));
}

}  // namespace teems
