// From a list of keys to a fleet: the manifest, the handshakes, and one shared incarnation.
#include "enclave/history.hpp"
#include "enclave/links.hpp"

namespace teems {
namespace {

bool initiates(const Server& server, size_t peer) { return server.index > peer; }

Status feed_handshake(Server& server, size_t peer, ConstBytes in, size_t& consumed) {
  PeerLink& link = server.memory.peers[peer];
  if (in.size() < kHandshakeFrameBytes) return Status::ok;
  const auto header = copy_in<FrameHeader>(in.data());
  const auto message = copy_in<crypto::HandshakeMessage>(in.data() + sizeof header);
  if (header.version != kWireVersion || header.kind != Kind::peer_handshake ||
      header.server != peer || header.length != message.size()) {
    return Status::bad_frame;
  }
  crypto::HandshakeMessage reply;
  const auto session =
      initiates(server, peer)
          ? link.initiator.finish(server.suite(), &server.identity, message)
          : crypto::respond(server.suite(), server.random(), server.memory.restarts->manifest_hash,
                            server.identity, &server.memory.manifest_keys[peer], message, reply);
  if (!session) return Status::bad_handshake;
  if (!initiates(server, peer)) {
    post_handshake(link.outbox, Kind::peer_handshake, server.index, reply);
  }
  link.initiator = {};
  link.channel = {*session, 0, 0};
  link.state = LinkState::ready;
  consumed = kHandshakeFrameBytes;
  return Status::ok;
}

crypto::Digest hash_hellos(Server& server, uint8_t label) {
  const Bytes hellos = array_bytes(server.memory.hellos);
  const size_t size = server.params.servers * sizeof(Hello);
  hellos[size] = label;
  return server.suite().sha256(hellos.first(size + 1));
}

}  // namespace

Status pin_manifest(Server& server, ConstBytes keys) {
  const Bytes pinned = array_bytes(server.memory.manifest_keys);
  if (keys.size() != pinned.size()) return Status::bad_argument;
  std::memcpy(pinned.data(), keys.data(), keys.size());
  const crypto::Digest hash = manifest_hash(server.suite(), server.params, pinned);
  RestartHistory& restarts = *server.memory.restarts;
  // Otherwise the host could list itself as a peer of an enclave that holds the fleet key.
  if (server.restored && hash != restarts.manifest_hash) return Status::wrong_manifest;
  if (server.memory.manifest_keys[server.index] != server.identity.public_key) {
    return Status::wrong_manifest;
  }
  for (const auto& channel : server.channels) {
    if (!channel->is_restored()) return Status::bad_state;
  }
  restarts.manifest_hash = hash;
  server.stage = Stage::linking;
  return Status::ok;
}

Status reset_peer(Server& server, size_t peer, bool connected) {
  if (server.stage != Stage::linking) {
    // A link cannot be made again within an incarnation, so there is nothing to forget.
    return connected ? Status::out_of_order : Status::ok;
  }
  PeerLink& link = server.memory.peers[peer];
  link = {};
  if (!connected) return Status::ok;
  if (initiates(server, peer)) {
    const auto message =
        link.initiator.start(server.suite(), server.random(), server.memory.restarts->manifest_hash,
                             &server.identity, server.memory.manifest_keys[peer]);
    if (!message) return Status::bad_handshake;
    post_handshake(link.outbox, Kind::peer_handshake, server.index, *message);
  }
  link.state = LinkState::handshake;
  return Status::ok;
}

Status feed_peer(Server& server, size_t peer, ConstBytes in, size_t& consumed) {
  const LinkState state = server.memory.peers[peer].state;
  if (state == LinkState::closed) return Status::link_closed;
  return state == LinkState::handshake ? feed_handshake(server, peer, in, consumed)
                                       : feed_round(server, peer, in, consumed);
}

void drain_peer(Server& server, size_t peer, Bytes out, size_t& written) {
  if (server.stage == Stage::linking) {
    written = drain_outbox(server.memory.peers[peer].outbox, out);
  } else {
    drain_round(server, peer, out, written);
  }
}

void count_peers(const Server& server, Progress& progress) {
  const bool linking = server.stage == Stage::linking;
  for (uint32_t peer = 0; peer < server.params.servers; peer++) {
    if (peer == server.index) continue;
    const PeerLink& link = server.memory.peers[peer];
    if (linking ? link.outbox.size > 0 : is_owed(server, peer)) progress.unsent++;
    if (linking ? link.state != LinkState::ready : owes_us(server, peer)) {
      if (progress.awaited == 0) progress.first_awaited = peer;
      progress.awaited++;
    }
  }
}

void ratchet_peer_links(Server& server) {
  for (PeerLink& link : server.memory.peers) {
    if (link.state == LinkState::ready) link.channel.ratchet(server.suite());
  }
}

void greet_peers(Server& server) {
  const RestartHistory& restarts = *server.memory.restarts;
  Hello& own = server.memory.hellos[server.index];
  server.random().fill(own.fresh);
  if (server.restored) own.state_incarnation = restarts.present().id;
  own.state_epoch = restarts.epoch;
  const Rows hellos = as_rows(server.memory.hellos);
  begin_own_round(server, Stage::hello, {to_all_others, hellos, hellos});
}

bool open_incarnation(Server& server) {
  const auto state_of = [](const Hello& hello) { return bytes_of(hello).last(24); };
  for (const Hello& hello : server.memory.hellos.first(server.params.servers)) {
    if (!declassify(equal_bytes(state_of(hello), state_of(server.memory.hellos[server.index])),
                    "the host knows which states it opened")) {
      return false;
    }
  }
  if (!server.restored) server.memory.keys->fleet_key = hash_hellos(server, 'K');
  const crypto::Digest id = hash_hellos(server, 'I');
  declassify(id, "an incarnation is a public random name");
  add_incarnation(server, load<IncarnationId>(id.data()));
  return true;
}

}  // namespace teems
