#include "enclave/enclave.hpp"

#include <algorithm>
#include <new>

#include "enclave/epoch.hpp"
#include "enclave/intake.hpp"
#include "enclave/links.hpp"
#include "enclave/parcels.hpp"
#include "enclave/sealed_state.hpp"

namespace teems {
namespace {

bool is_peer(const Server& server, uint32_t link) { return link < server.params.servers; }

bool is_link(const Server& server, uint32_t link) {
  return link != server.index && link < server.params.servers + server.plan.client_links;
}

bool is_running(const Server& server) {
  return server.stage != Stage::unpinned && server.stage != Stage::linking &&
         server.stage != Stage::hello;
}

Status ask_channels(Server& server, const HostCall& call) {
  for (const auto& channel : server.channels) {
    if (const auto status = channel->answer(server.context(), call)) return *status;
  }
  return Status::bad_argument;
}

// Who is a member is the operator's to decide and to know.
Status serve_door(Server& server, const HostCall& call) {
  if (server.stage != Stage::ingest) return Status::out_of_order;
  const auto local = server.context().local_of(call.cursor);
  if (local && call.what == Sealable::eviction && call.in.size() == sizeof(uint32_t)) {
    evict(server, *local, copy_in<uint32_t>(call.in.data()));
    return Status::ok;
  }
  if (!local || call.what != Sealable::member || call.out.size() < sizeof(Member)) {
    return Status::bad_argument;
  }
  copy_out(call.out.data(),
           Member{server.memory.accounts[*local].evictions, server.memory.member_keys[*local]});
  call.written = sizeof(Member);
  return Status::ok;
}

// Calls `serve` on a copy of each of the host's slices that is in range, and copies them back.
template <class Collector, class Serve>
Status serve_slices(Server& server, Bytes slices, size_t buffer_bytes, const Serve& serve) {
  static_assert(std::has_unique_object_representations_v<Slice>);
  if (slices.size() % sizeof(Slice) != 0) return Status::bad_argument;
  Collector collector(server);
  std::array<Slice, kSlicesAtOnce> copies;
  while (!slices.empty()) {
    const size_t bytes = opaque_size(std::min(slices.size(), sizeof copies));
    std::memcpy(copies.data(), slices.data(), bytes);
    for (Slice& slice : std::span(copies).first(bytes / sizeof(Slice))) {
      slice.status = Status::bad_argument;
      slice.moved = 0;
      if (is_link(server, slice.link) && !is_peer(server, slice.link) &&
          slice.lies_within(buffer_bytes)) {
        serve(collector, slice);
      }
    }
    collector.finish();
    std::memcpy(slices.data(), copies.data(), bytes);
    slices = slices.subspan(bytes);
  }
  return Status::ok;
}

}  // namespace

Enclave::Enclave(Platform& platform) : platform_(&platform), workers_(&platform) {}
Enclave::~Enclave() = default;

template <class Call>
Status Enclave::alone(const Call& call) {
  if (busy_.exchange(true)) return Status::busy;
  Status status = Status::ok;
  try {
    status = call();
  } catch (const std::bad_alloc&) {
    status = Status::no_memory;
  } catch (...) {
    if (server_) server_->stage = Stage::aborted;
    status = Status::platform_failed;
  }
  busy_ = false;
  return status;
}

template <class Call>
Status Enclave::when_open(const Call& call) {
  return alone([&] {
    if (!server_) return Status::out_of_order;
    return server_->stage == Stage::aborted ? Status::aborted : call(*server_);
  });
}

template <class Call>
Status Enclave::on_link(uint32_t link, const Call& call) {
  return when_open(
      [&](Server& server) { return is_link(server, link) ? call(server) : Status::bad_argument; });
}

Status Enclave::open(const Config& asked, ConstBytes state) {
  const auto config = copy_in<Config>(bytes_of(asked).data());
  return alone([&] {
    if (server_) return Status::out_of_order;
    if (fault_of(config.params) != nullptr || config.server >= config.params.servers ||
        config.simd > static_cast<uint32_t>(oblivious::Simd::avx512)) {
      return Status::bad_argument;
    }
    auto server = std::make_unique<Server>(*platform_, workers_, config);
    Status status = server->start();
    if (status == Status::ok && !state.empty()) status = restore_state(*server, state);
    if (status != Status::ok) return status;
    const crypto::Key& secret = server->memory.keys->static_secret;
    server->identity = {secret, server->suite().x25519_public(secret)};
    server_ = std::move(server);
    return Status::ok;
  });
}

Status Enclave::report(ConstBytes target, Bytes out, size_t& written) {
  written = 0;
  return when_open([&](Server& server) {
    const crypto::Key& key = server.identity.public_key;
    if (out.size() < key.size()) return Status::bad_argument;
    copy_out(out.data(), key);
    const Status status = platform_->report(key, target, out.subspan(key.size()), written);
    written += key.size();
    return status;
  });
}

Status Enclave::pin(ConstBytes keys) {
  return when_open([&](Server& server) {
    return server.stage == Stage::unpinned ? pin_manifest(server, keys) : Status::out_of_order;
  });
}

Status Enclave::reset_link(uint32_t link, bool connected) {
  const Status status = on_link(link, [&](Server& server) {
    if (is_peer(server, link)) return reset_peer(server, link, connected);
    reset_client(server, link, connected);
    return Status::ok;
  });
  // A host that is cleaning up after an abort has nothing more to learn from an error.
  return status == Status::aborted && !connected ? Status::ok : status;
}

Status Enclave::feed(uint32_t link, ConstBytes in, size_t& consumed) {
  consumed = 0;
  return on_link(link, [&](Server& server) {
    if (is_peer(server, link)) return feed_peer(server, link, in, consumed);
    Intake intake(server);
    Status status = Status::ok;
    intake.feed(link, in, consumed, status);
    intake.finish();
    return status;
  });
}

Status Enclave::drain(uint32_t link, Bytes out, size_t& written) {
  written = 0;
  return on_link(link, [&](Server& server) {
    if (is_peer(server, link)) {
      drain_peer(server, link, out, written);
      return Status::ok;
    }
    Outflow outflow(server);
    const Status status = outflow.drain(link, out, written);
    outflow.finish();
    return status;
  });
}

Status Enclave::feed_many(Bytes slices, ConstBytes in) {
  return when_open([&](Server& server) {
    return serve_slices<Intake>(server, slices, in.size(), [&](Intake& intake, Slice& slice) {
      intake.feed(slice.link, in.subspan(slice.offset, slice.size), slice.moved, slice.status);
    });
  });
}

Status Enclave::drain_many(Bytes slices, Bytes out) {
  return when_open([&](Server& server) {
    return serve_slices<Outflow>(server, slices, out.size(), [&](Outflow& outflow, Slice& slice) {
      slice.status = outflow.drain(slice.link, out.subspan(slice.offset, slice.size), slice.moved);
    });
  });
}

Status Enclave::close_batch() {
  return when_open([](Server& server) {
    if (server.stage != Stage::ingest) return Status::out_of_order;
    server.stage = Stage::closed;
    return Status::ok;
  });
}

Status Enclave::work() {
  return when_open([](Server& server) {
    Progress peers{};
    count_peers(server, peers);
    if (peers.awaited > 0 || peers.unsent > 0) return Status::out_of_order;
    return advance(server);
  });
}

Status Enclave::seal(Sealable what, uint32_t& cursor, ConstBytes in, Bytes out, size_t& written) {
  written = 0;
  return when_open([&](Server& server) {
    if (what >= Sealable::posts) {
      return ask_channels(server, {what, server.stage, cursor, in, out, written});
    }
    if (server.params.backlog == 0 || !is_running(server)) return Status::out_of_order;
    if (what == Sealable::fold) return fold_parcels(server, in, out, written);
    if (what == Sealable::member || what == Sealable::eviction) {
      return serve_door(server, {what, server.stage, cursor, in, out, written});
    }
    // Only here does the state name a whole epoch, with all of its grants and none of the next.
    if (server.stage != Stage::storing) return Status::out_of_order;
    if (what == Sealable::later_epoch) return seal_later_epoch(server, out, written);
    return what == Sealable::state ? seal_state(server, out, written)
                                   : seal_parcels(server, cursor, out, written);
  });
}

Status Enclave::progress(uint32_t link, Progress& out) {
  out = {};
  return alone([&] {
    if (!server_) return Status::ok;
    Server& server = *server_;
    out.stage = server.stage;
    out.round = is_round(server.stage) ? server.round_number : 0;
    out.step = static_cast<uint32_t>(server.step);
    out.epoch = server.epoch();
    out.bundles = static_cast<uint32_t>(server.bundles);
    out.enrolled = static_cast<uint32_t>(server.enrolled);
    if (is_link(server, link) && !is_peer(server, link)) {
      const ClientLink& state = client_link(server, link);
      out.link_first = server.id_of(state.first_local);
      out.link_clients = static_cast<uint32_t>(state.clients);
    }
    count_peers(server, out);
    return Status::ok;
  });
}

}  // namespace teems
