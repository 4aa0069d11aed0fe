#include "enclave/parcels.hpp"

#include <optional>

#include "enclave/epoch.hpp"
#include "enclave/history.hpp"
#include "enclave/parcel_chain.hpp"

namespace teems {
namespace {

constexpr size_t kHeadBytes = sizeof(FrameHeader) + sizeof(ParcelHeader);

Bytes contents(Bytes frame) {
  return frame.subspan(kHeadBytes, frame.size() - kHeadBytes - crypto::kTagBytes);
}

// Fills in the header's serial and saved epoch. The key of its step must be known.
void seal_parcel(Server& server, ParcelHeader header, Bytes frame) {
  const size_t local = header.client / server.params.servers;
  header.serial = server.storage_serial++;
  header.saved_epoch = server.memory.accounts[local].saved_epoch;
  store(frame.data(), frame_header(Kind::parcel, frame.size() - sizeof(FrameHeader)));
  store(frame.data() + sizeof(FrameHeader), header);
  const Bytes plain = contents(frame);
  server.suite().seal(
      parcel_key(server.suite(), *chain_key_at(server, local, header.step()), header),
      nonce_of(Purpose::parcel, header.serial), bytes_of(header), plain, plain.data(),
      plain.data() + plain.size());
}

// Copies the host's frame into `frame`, and opens it there.
bool open_parcel(Server& server, const ParcelHeader& header, const uint8_t* in, Bytes frame) {
  const crypto::Block* chain_key =
      chain_key_at(server, header.client / server.params.servers, header.step());
  // Step 0 names the incarnation that folded a parcel, which need not have lasted.
  if (chain_key == nullptr ||
      (header.step() > 0 && !is_in_history(*server.memory.restarts, header))) {
    return false;
  }
  std::memcpy(frame.data(), in, frame.size());
  const Bytes plain = contents(frame);
  return server.suite().open(parcel_key(server.suite(), *chain_key, header),
                             nonce_of(Purpose::parcel, header.serial), bytes_of(header), plain,
                             plain.data(), plain.data() + plain.size());
}

bool is_enrolled(const Server& server, size_t local) {
  return local < server.home_clients &&
         server.memory.accounts[local].standing == Standing::enrolled;
}

// Saved mail stays under its key. Otherwise folds on a fork could carry it up the chain, step by
// step, to a key that has been seized.
bool may_rekey(const Server& server, const ParcelHeader& run, uint32_t step) {
  const Account& account = server.memory.accounts[run.client / server.params.servers];
  return step > run.step() && (run.step() == 0 || run.first_epoch > account.saved_epoch);
}

bool may_follow(const Server& server, const std::optional<ParcelHeader>& before,
                const ParcelHeader& next) {
  if (before) {
    return next.client == before->client && !next.folded() &&
           (next.step() == before->step() || may_rekey(server, *before, next.step())) &&
           next.first_epoch == before->last_epoch + 1;
  }
  return next.client % server.params.servers == server.index &&
         is_enrolled(server, next.client / server.params.servers);
}

}  // namespace

Status seal_parcels(Server& server, uint32_t& cursor, Bytes out, size_t& written) {
  const Bytes frame = server.memory.thread_scratch[0].frame.first(server.plan.parcel_bytes);
  if (out.size() < frame.size()) return Status::bad_argument;
  if (is_paced(server.params)) return Status::ok;
  for (; cursor < server.home_clients && frame.size() <= out.size() - written; cursor++) {
    if (!is_enrolled(server, cursor)) continue;
    write_mailbox(server, cursor, contents(frame).data());
    seal_parcel(server,
                {server.id_of(cursor), server.memory.parcel_chains[cursor].step << 1U,
                 server.memory.restarts->present().id[0], 0, server.epoch(), server.epoch(), 0},
                frame);
    std::memcpy(&out[written], frame.data(), frame.size());
    written += frame.size();
  }
  return Status::ok;
}

Status fold_parcels(Server& server, ConstBytes in, Bytes out, size_t& written) {
  const Bytes folded = server.memory.backlog;
  const Bytes plain = server.memory.thread_scratch[0].frame.first(server.plan.parcel_bytes);
  if (out.size() < folded.size()) return Status::bad_argument;
  std::memset(folded.data(), 0, folded.size());
  std::optional<ParcelHeader> last;
  while (!in.empty()) {
    if (in.size() < kHeadBytes) return Status::bad_parcels;
    const auto header = copy_in<ParcelHeader>(in.data() + sizeof(FrameHeader));
    const Bytes frame = header.folded() ? folded : plain;
    if (in.size() < frame.size() || !may_follow(server, last, header) ||
        !open_parcel(server, header, in.data(), frame)) {
      return Status::bad_parcels;
    }
    if (!header.folded()) {
      for (const auto& channel : server.channels) {
        channel->fold(header.last_epoch, contents(plain).data(), contents(folded).data());
      }
    }
    const uint64_t first_epoch = last.value_or(header).first_epoch;
    last = header;
    last->first_epoch = first_epoch;
    in = in.subspan(frame.size());
  }
  if (!last) return Status::bad_parcels;
  last->folded_and_step |= 1U;
  if (last->step() == 0) last->incarnation = server.memory.restarts->present().id[0];
  seal_parcel(server, *last, folded);
  std::memcpy(out.data(), folded.data(), folded.size());
  written = folded.size();
  return Status::ok;
}

}  // namespace teems
