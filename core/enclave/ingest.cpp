// Step 1: turns bundles into rows. Whatever is wrong with a message makes it padding.
#include <algorithm>

#include "enclave/row.hpp"
#include "enclave/steps.hpp"
#include "enclave/tokens.hpp"

namespace teems {
namespace {

struct Envelope {
  Party receiver;
  SecretWord length;
  SecretBit well_formed;
};

// The bundles of one frame, on one thread's scratch.
class Batch {
 public:
  Batch(Server& server, size_t first_local, size_t thread)
      : server_(server),
        params_(server.params),
        addressing_(server.plan),
        scratch_(server.memory.thread_scratch[thread]),
        first_local_(first_local),
        thread_(thread),
        epoch_(server.epoch()),
        phase_(epoch_ % params_.token_cycle),
        client_macs_(params_.token_out + (params_.token_in > 0 ? 1 : 0)) {}

  size_t ingest(uint32_t link, ConstBytes sealed) {
    std::memcpy(scratch_.frame.data(), sealed.data(), sealed.size());
    size_t accepted = 0;
    for (uint32_t offset = 0; offset < sealed.size() / server_.plan.bundle_bytes; offset++) {
      if (open_bundle(link, offset)) scratch_.accepted[accepted++] = offset;
    }
    TokenMacs macs(server_, accepted * client_macs_, thread_);
    for (size_t i = 0; i < accepted; i++) read_tokens(scratch_.accepted[i], macs, i * client_macs_);
    macs.compute();
    for (size_t i = 0; i < accepted; i++) {
      write_token_rows(scratch_.accepted[i], macs, i * client_macs_);
      write_id_rows(scratch_.accepted[i]);
    }
    return accepted;
  }

 private:
  [[nodiscard]] uint8_t* bundle(size_t offset) const {
    return &scratch_.frame[offset * server_.plan.bundle_bytes];
  }
  [[nodiscard]] Token token(size_t offset, size_t slot) const {
    return load<Token>(bundle(offset) + sizeof(Control) + slot * sizeof(Token));
  }
  [[nodiscard]] const uint8_t* message(size_t offset, size_t slot) const {
    return bundle(offset) + sizeof(Control) + params_.token_out * sizeof(Token) +
           slot * params_.msg_size;
  }

  [[nodiscard]] Envelope envelope(size_t offset, size_t slot) const {
    const auto header = load<MessageHeader>(message(offset, slot));
    const SecretWord id = (header.id_and_length & 0xFFFFFFFF) - 1;
    const SecretWord length = header.id_and_length >> 32U;
    return {{id, header.tag & kLow48},
            length,
            less(id, params_.clients) & !less(params_.msg_size - sizeof header, length)};
  }

  bool open_bundle(uint32_t link, size_t offset) {
    const size_t local = first_local_ + offset;
    ClientSession& session = server_.memory.sessions[local];
    if (session.link != link || session.included_epoch == epoch_) return false;
    uint8_t* data = bundle(offset);
    const size_t size = server_.plan.bundle_bytes - crypto::kTagBytes;
    // These arrive while the cipher runs.
    prefetch(server_.row(0, local * server_.plan.out_slots),
             std::min<size_t>(server_.plan.out_slots * params_.msg_size, 512));
    if (!server_.suite(thread_).open(session.key, nonce_of(Purpose::bundle, epoch_), {},
                                     {data, size}, data, data + size)) {
      return false;
    }
    session.included_epoch = epoch_;
    server_.memory.notices[local] = {1, 0, 0, load<crypto::Block>(data + size), {0, 0, {0, 0}}};
    const uint64_t saved = declassify(load<Control>(data).saved_epoch,
                                      "the host learns which stored mail it may delete");
    Account& account = server_.memory.accounts[local];
    account = {Standing::enrolled, std::max(account.saved_epoch, std::min(saved, epoch_ - 1))};
    return true;
  }

  void read_tokens(size_t offset, TokenMacs& macs, size_t first_mac) {
    const size_t local = first_local_ + offset;
    const Party client{server_.id_of(local), server_.memory.credentials[local].tag};
    for (size_t slot = 0; slot < params_.token_out; slot++) {
      macs.set(first_mac + slot, token(offset, slot), client, envelope(offset, slot).receiver);
    }
    if (params_.token_in == 0) return;
    const Decision decision = decide_grant(server_, local, load<Control>(bundle(offset)));
    macs.set(first_mac + params_.token_out, decision.token, decision.holder, client);
    // Until its MAC is known, that field holds the mask that will blank it for a refusal.
    const SecretWord mask = decision.granted.mask();
    server_.memory.notices[local].granted = {
        decision.token.granted_and_slot & mask, decision.token.last_and_phase & mask, {mask, mask}};
  }

  void write_token_rows(size_t offset, const TokenMacs& macs, size_t first_mac) {
    const size_t local = first_local_ + offset;
    Notice& notice = server_.memory.notices[local];
    const SecretWord* earlier = server_.memory.routes.data() + local * server_.plan.out_slots;
    for (size_t slot = 0; slot < params_.token_out; slot++) {
      const Envelope to = envelope(offset, slot);
      const Token spent = token(offset, slot);
      const MacBlock& mac = macs.mac(first_mac + slot);
      const SecretWord route =
          addressing_.route(to.receiver.id, spent.granted_and_slot >> 48U, server_.id_of(local));
      SecretBit valid = to.well_formed & is_current(spent, epoch_, phase_) &
                        !nonzero((mac[0] ^ spent.mac[0]) | (mac[1] ^ spent.mac[1]));
      // A token names its sender, so this bundle is the only place where it can be spent twice.
      for (size_t i = 0; i < slot; i++) valid = valid & !equal(earlier[i], route);
      notice.valid_tokens = notice.valid_tokens | (valid.as_word() << static_cast<unsigned>(slot));
      write_row(offset, slot, select(valid, route, kPadding), to);
    }
    if (params_.token_in == 0) return;
    const MacBlock& mac = macs.mac(first_mac + params_.token_out);
    notice.granted.mac = {notice.granted.mac[0] & mac[0], notice.granted.mac[1] & mac[1]};
  }

  // Each aims at its receiver's first ID slot until admission gives it one.
  void write_id_rows(size_t offset) {
    const size_t local = first_local_ + offset;
    for (size_t i = 0; i < params_.id_out; i++) {
      const Envelope to = envelope(offset, params_.token_out + i);
      SecretWord route = kPadding;
      if (params_.id_in > 0) {
        route = select(to.well_formed,
                       addressing_.route(to.receiver.id, params_.token_in, server_.id_of(local)),
                       kPadding);
        set_addressee(server_, local * params_.id_out + i,
                      select(to.well_formed, to.receiver.id, params_.clients), to.receiver.tag);
      }
      write_row(offset, params_.token_out + i, route, to);
    }
  }

  void write_row(size_t offset, size_t slot, SecretWord route, const Envelope& to) {
    const size_t number = (first_local_ + offset) * server_.plan.out_slots + slot;
    uint8_t* row = server_.row(0, number);
    std::memcpy(row, message(offset, slot), params_.msg_size);
    store(row, RowHeader{route, to.receiver.tag | (to.length << 48U)});
    server_.memory.routes[number] = route;
  }

  Server& server_;
  const Params& params_;
  const Addressing addressing_;
  const ThreadScratch& scratch_;
  const size_t first_local_;
  const size_t thread_;
  const uint64_t epoch_;
  const uint64_t phase_;
  const size_t client_macs_;
};

void pad_rows(Server& server, size_t begin, size_t end) {
  for (size_t number = begin; number < end; number++) {
    server.memory.routes[number] = kPadding;
    store(server.row(0, number), kPadding);
  }
}

}  // namespace

size_t ingest_bundles(Server& server, uint32_t link, size_t first_local, ConstBytes sealed,
                      size_t thread) {
  return Batch(server, first_local, thread).ingest(link, sealed);
}

void pad_absent_clients(Server& server) {
  const Plan& plan = server.plan;
  const size_t id_items = plan.column_items > 0 ? server.params.id_out : 0;
  SecretWord* receivers = server.memory.admission.columns[0].high.data();
  const size_t to_check = server.bundles == server.home_clients ? 0 : server.home_clients;
  server.workers.for_ranges(to_check, kRowGrain, [&](size_t begin, size_t end, size_t) {
    for (size_t local = begin; local < end; local++) {
      if (server.memory.sessions[local].included_epoch == server.epoch()) continue;
      pad_rows(server, local * plan.out_slots, (local + 1) * plan.out_slots);
      std::fill_n(receivers + local * id_items, id_items, ~uint64_t{0});
    }
  });
  pad_rows(server, server.home_clients * plan.out_slots, plan.dealt_rows);
  std::fill(receivers + server.home_clients * id_items, receivers + plan.column_items,
            ~uint64_t{0});
}

}  // namespace teems
